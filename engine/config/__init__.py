"""A model's architecture, and the reading and validation of the JSON files that describe it."""
