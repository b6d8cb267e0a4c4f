"""The HTML pages, rendered from the answers of the JSON API."""
