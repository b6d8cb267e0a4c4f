"""Moves a pipeline from its first job to its verdict, and sets the commit's gate."""
