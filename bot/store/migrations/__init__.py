"""Alembic migrations. Each database is brought up to date when it is opened."""
