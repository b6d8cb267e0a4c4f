"""The database: the only state."""
