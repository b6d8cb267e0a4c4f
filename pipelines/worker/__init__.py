"""Runs one job on a test machine.

This package is shipped to the job under another name, so it imports only the standard library, pytest
and, relatively, itself. It runs on Python 3.10, which `make lint` checks.
"""
