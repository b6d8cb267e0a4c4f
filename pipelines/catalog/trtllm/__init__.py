"""Imports TensorRT-LLM's stages from its Jenkins pipeline."""
