"""`stagebot run` and the other pull request commands, on a local checkout."""
