"""Takes events in: stores each once, finds those whose webhook was lost, and handles them in order."""
