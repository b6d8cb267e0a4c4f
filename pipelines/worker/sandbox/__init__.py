"""Starts the worker in a sandbox or an image. This code runs outside, and trusts nothing that is inside."""
