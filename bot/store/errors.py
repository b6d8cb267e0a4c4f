"""The store's errors, which can be imported without SQLAlchemy."""


class StoreUnavailable(Exception):
    """The database is unreachable, full or damaged. A commit that raised this may still have succeeded."""
