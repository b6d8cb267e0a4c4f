"""Comments, statuses and check runs are first queued in the database, and then sent to the forge."""
