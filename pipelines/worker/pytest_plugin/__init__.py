"""The part of the worker that runs inside a pytest process. No other part imports pytest."""
