"""Read-only queries for the pages. They return the JSON API's format, so fields may only be added."""
