"""Comments and statuses are stored first, and sent to the forge from here."""
