"""A quantized inference engine."""
