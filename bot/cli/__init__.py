"""The `stagebot` program, with a file or a folder for each command."""
