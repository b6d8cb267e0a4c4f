"""Triton kernels. Each module names the plain-torch reference that it must equal.

Importing a kernel's module imports Triton, so layers do it only once they run on a GPU.
"""
