"""A job's folder, its checkout, and the commands that run there."""
