"""The quantization config, with the keys of TensorRT-LLM's visual generation and of ModelOpt's exports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from engine.config.validation import Schema, one_of
from engine.errors import EngineError
from engine.quant.algo_names import QuantAlgo

ALGORITHMS = (QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN, QuantAlgo.FP8)


class _Operand(Schema):
    num_bits: Literal[8, "8"] = 8
    type: Annotated[str, one_of("float")] = "float"
    dynamic: StrictBool = False


class _Group(Schema):
    targets: tuple[Literal["Linear"]] = ("Linear",)
    weights: _Operand = _Operand()
    input_activations: _Operand = _Operand()


class _QuantConfigSchema(Schema):
    quant_algo: Annotated[str, one_of(*ALGORITHMS)]
    dynamic: StrictBool = True
    ignore: list[str] = Field(default_factory=list)
    config_groups: dict[Any, _Group] = Field(default_factory=dict)
    # A `quantization_config` copied from a checkpoint also has these. They are ignored.
    quant_method: object = None
    producer: object = None
    version: object = None


@dataclass(frozen=True)
class QuantConfig:
    """What to quantize, and how.

    `dynamic_weight_quant` is true if the engine quantizes the weights, and false if the checkpoint already
    holds FP8 weights and scales. `ignore` holds patterns of module names.
    """

    quant_algo: QuantAlgo
    dynamic_weight_quant: bool = True
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        keys = _QuantConfigSchema.parse({"quant_algo": self.quant_algo, "ignore": self.ignore})
        object.__setattr__(self, "quant_algo", QuantAlgo(keys.quant_algo))
        object.__setattr__(self, "ignore", tuple(pattern.strip() for pattern in keys.ignore))

    @classmethod
    def parse(cls, config: "Mapping[str, Any] | QuantConfig") -> "QuantConfig":
        """Read a mapping of `quant_algo`, `dynamic`, `ignore` and `config_groups`, or raise EngineError."""
        if isinstance(config, QuantConfig):
            return config
        keys = _QuantConfigSchema.parse(config)
        dynamic = {group.weights.dynamic for group in keys.config_groups.values()} or {keys.dynamic}
        if len(dynamic) > 1:
            raise EngineError("the groups in config_groups disagree on weights.dynamic")
        return cls(QuantAlgo(keys.quant_algo), dynamic.pop(), tuple(keys.ignore))
