"""`stagebot doctor`: checks everything that stagebot depends on, and changes nothing."""
