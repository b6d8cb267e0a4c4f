"""The supported model families, by the `model_type` in their `config.json`."""

from engine.config.fields import Fields
from engine.config.model import ModelConfig
from engine.config.resolved import ResolvedConfig
from engine.models import gpt_oss, llama, mistral, nemotron, qwen2, qwen3

FAMILIES = {
    "gpt_oss": gpt_oss.read_config,
    "llama": llama.read_config,
    "mistral": mistral.read_config,
    "nemotron": nemotron.read_config,
    "qwen2": qwen2.read_config,
    "qwen3": qwen3.read_config,
}


def read_model_config(fields: Fields) -> ModelConfig:
    model_type = fields.choice("model_type", tuple(FAMILIES))
    return FAMILIES[model_type](ResolvedConfig(fields, model_type))
