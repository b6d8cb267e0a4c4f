"""Runs a job's entries in pytest processes, and watches those from outside."""
