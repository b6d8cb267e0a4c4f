"""The service: turns a forge's events into pipelines, runs their jobs, and reports back. See `loops`."""
