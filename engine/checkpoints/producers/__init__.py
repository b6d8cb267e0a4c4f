"""Reads the quantization config of each tool that produces checkpoints."""
