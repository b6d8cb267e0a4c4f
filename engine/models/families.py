"""The supported model families, by the `model_type` in their `config.json`."""

from engine.config.fields import Fields
from engine.config.model import ModelConfig
from engine.models import gpt_oss, llama, nemotron

_FAMILIES = {"gpt_oss": gpt_oss.read_config, "llama": llama.read_config, "nemotron": nemotron.read_config}


def read_model_config(fields: Fields) -> ModelConfig:
    return _FAMILIES[fields.choice("model_type", tuple(_FAMILIES))](fields)
