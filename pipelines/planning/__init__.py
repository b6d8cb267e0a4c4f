"""Decides which stages and entries run, which results are reused, and what is green. Does no I/O."""
