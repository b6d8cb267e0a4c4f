"""The JSON API: `routes.py`, and a file of read-only queries for each subject. The pages use them too.

The dataclasses are the API's format, so fields may only be added. Their docstrings appear in OpenAPI.
"""
