"""Reads and writes the files in `test_lists/`."""
