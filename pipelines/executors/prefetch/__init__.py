"""Fetches what a job needs a credential for, before the job starts. The service and Jenkins agents run it."""
