"""The quantization config, spelled as in TensorRT-LLM's visual generation and in ModelOpt's exports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from engine.errors import EngineError
from engine.quant.algo import QuantAlgo

ALGORITHMS = (QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN, QuantAlgo.FP8)

_KEYS = ("quant_algo", "dynamic", "ignore", "config_groups")
# A `quantization_config` pasted from a checkpoint has these too. They do not change what is quantized.
_PROVENANCE = ("quant_method", "producer", "version")
# diffusers refuses a method that it does not know, where it would otherwise take the codes for weights.
_METHOD = "stagebot"
_VERSION = 1


@dataclass(frozen=True)
class QuantConfig:
    """What to quantize, and how.

    `dynamic_weight_quant` is true if the engine quantizes the weights, and false if a checkpoint already
    holds codes and scales. `ignore` holds patterns of module names.
    """

    quant_algo: QuantAlgo
    dynamic_weight_quant: bool = True
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.quant_algo not in ALGORITHMS:
            known = " and ".join(ALGORITHMS)
            raise EngineError(f"quant_algo {self.quant_algo} is not offered for visual models; {known} are")

    @classmethod
    def parse(cls, config: "Mapping[str, Any] | QuantConfig") -> "QuantConfig":
        """Read a mapping of `quant_algo`, `dynamic`, `ignore` and `config_groups`, or raise EngineError."""
        if isinstance(config, QuantConfig):
            return config
        _require_mapping(config, "quant_config")
        for key in config:
            if key not in _KEYS + _PROVENANCE:
                raise EngineError(f"unknown key {key!r} in quant_config; the keys are {', '.join(_KEYS)}")
        if config.get("quant_algo") is None:
            raise EngineError(f"quant_config needs a quant_algo: {' or '.join(ALGORITHMS)}")
        return cls(QuantAlgo.parse(config["quant_algo"]), _dynamic(config), _patterns(config.get("ignore")))

    @classmethod
    def from_stored(cls, stored: Any) -> Self:
        """Read the `quantization_config` of a checkpoint, which this engine or ModelOpt wrote."""
        _require_mapping(stored, "quantization_config")
        method, version = str(stored.get("quant_method")).strip().lower(), stored.get("version")
        if method not in (_METHOD, "modelopt"):
            raise EngineError(f"the weights are quantized with {method!r}, which the engine does not read")
        if method == _METHOD and version != _VERSION:
            raise EngineError(f"the format's version is {version!r}, and this release reads {_VERSION}")
        # Its tensors say which layers are quantized, so its `ignore` adds nothing.
        return cls(QuantAlgo.parse(stored.get("quant_algo")), dynamic_weight_quant=False)

    def to_stored(self) -> dict[str, Any]:
        """Return the `quantization_config` of a model that was quantized this way."""
        return {
            "quant_method": _METHOD,
            "version": _VERSION,
            "quant_algo": str(self.quant_algo),
            "dynamic": False,
            "ignore": list(self.ignore),
        }


def _dynamic(config: Mapping[str, Any]) -> bool:
    dynamic = _flag(config.get("dynamic", True), "dynamic")
    groups = config.get("config_groups")
    if groups is None:
        return dynamic
    _require_mapping(groups, "config_groups")
    answers = {_group_is_dynamic(group, f"config_groups.{name}") for name, group in groups.items()}
    if len(answers) > 1:
        raise EngineError("the groups in config_groups disagree on weights.dynamic")
    return answers.pop() if answers else dynamic


def _group_is_dynamic(group: Any, where: str) -> bool:
    _require_mapping(group, where)
    if group.get("targets", ["Linear"]) != ["Linear"]:
        raise EngineError(f"{where}.targets must be ['Linear']; leave layers out with `ignore`")
    weights = group.get("weights", {})
    _require_mapping(weights, f"{where}.weights")
    if weights.get("num_bits", 8) != 8:
        raise EngineError(f"{where}.weights.num_bits is {weights['num_bits']!r}, but FP8 has 8")
    return _flag(weights.get("dynamic", False), f"{where}.weights.dynamic")


def _patterns(ignore: Any) -> tuple[str, ...]:
    if ignore is None:
        return ()
    if not isinstance(ignore, list | tuple) or not all(isinstance(pattern, str) for pattern in ignore):
        raise EngineError(f"ignore must be a list of patterns of module names, not {ignore!r}")
    return tuple(pattern.strip() for pattern in ignore)


def _flag(value: Any, where: str) -> bool:
    if not isinstance(value, bool):
        raise EngineError(f"{where} must be true or false, not {value!r}")
    return value


def _require_mapping(value: Any, where: str) -> None:
    if not isinstance(value, Mapping):
        raise EngineError(f"{where} must be a mapping, not {value!r}")
