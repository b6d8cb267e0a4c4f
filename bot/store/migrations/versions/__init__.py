"""One file for each version of the database format. A released one never changes."""
