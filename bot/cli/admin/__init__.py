"""`stagebot admin`."""
