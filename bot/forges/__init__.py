"""Where changes live: GitHub, or a local checkout."""
