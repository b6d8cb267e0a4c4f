"""The `stagebot` command."""
