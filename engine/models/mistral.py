"""Mistral: Llama with no biases, and a sliding window on every layer or on those in `layer_types`."""

from dataclasses import replace

from engine.config.model import ModelConfig, read_swiglu_decoder, read_windows
from engine.config.resolved import ResolvedConfig


def read_config(fields: ResolvedConfig) -> ModelConfig:
    config = read_swiglu_decoder(fields)
    if "layer_types" in fields:
        return replace(config, windows=read_windows(fields))
    return replace(config, windows=(fields.count("sliding_window", 0),) * config.layers)
