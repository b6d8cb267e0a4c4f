"""Defines the `/bot` commands, and parses a comment or a command line into one."""
