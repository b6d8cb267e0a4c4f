"""Comments and statuses are first queued in the database, and then sent to the forge."""
