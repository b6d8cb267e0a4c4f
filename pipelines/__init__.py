"""Decides which tests to run, and runs them. Knows nothing of pull requests or the database."""
