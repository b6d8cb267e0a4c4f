"""Decides what runs, and runs it. Knows no pull request and no database."""
