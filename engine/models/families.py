"""The model families, by the `model_type` of their `config.json`."""

from engine.checkpoints.fields import Fields
from engine.models import gpt_oss, llama, nemotron
from engine.models.config import ModelConfig

_FAMILIES = {"gpt_oss": gpt_oss.describe, "llama": llama.describe, "nemotron": nemotron.describe}


def read_model_config(fields: Fields) -> ModelConfig:
    return _FAMILIES[fields.choice("model_type", tuple(_FAMILIES))](fields)
