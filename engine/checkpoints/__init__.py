"""Checkpoint folders: their configuration, their tensors, and the conversion between kinds."""
