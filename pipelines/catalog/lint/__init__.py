"""The checks of `stagebot check`."""
