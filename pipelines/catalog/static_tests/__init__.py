"""Finds tests by reading their source, without importing it."""
