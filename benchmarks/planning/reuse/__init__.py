"""Replays histories through the real planner under two policies: `python -m benchmarks.planning.reuse`."""
