"""Building, loading and running a model."""
