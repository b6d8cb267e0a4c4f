"""Submits, polls and cancels jobs, and stores their reports."""
