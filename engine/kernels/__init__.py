"""Triton kernels. Each module names the plain-torch reference that its results must match.

A CPU build of torch has no Triton, so layers import a kernel's module only when they run on a GPU.
"""
