"""Stores each event once, finds those whose webhook was lost, and passes them to the handlers in order."""
