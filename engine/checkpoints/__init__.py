"""Reading, checking, converting and writing checkpoint folders."""
