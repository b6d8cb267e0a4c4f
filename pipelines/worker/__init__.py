"""Runs one job on a test machine.

This package is copied to the job and loaded under another name. So it may import only the standard library,
pytest, and itself by relative imports. It must run on Python 3.10, which `make lint` checks.
"""
