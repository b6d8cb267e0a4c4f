"""Runs a job's entries in pytest processes, enforces time limits, and retries failed tests."""
