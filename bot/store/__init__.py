"""The database, which holds all of the service's state: its tables, and the queries by subject."""
