"""The store's error, which can be imported without SQLAlchemy."""


class StoreUnavailable(Exception):
    """The database cannot be used now, through no fault of the work in hand. A commit may have been made."""


class WouldWait(Exception):
    """Nothing was written, because the caller cannot wait and would have had to."""
