"""`stagebot init`."""
