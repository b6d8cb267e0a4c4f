"""The model families, each a description of the one shared decoder."""
