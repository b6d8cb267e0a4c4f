"""Talks to people and remembers. Internal: the public surface is the commands, files and settings."""
