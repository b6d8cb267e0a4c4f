"""Measures reuse on a real repository, through stagebot's command line: `python -m benchmarks.reuse`."""
