"""Explains failures: their causes, their groups, and the results of waiver probes. Does no I/O."""
