"""The quantization config, spelled as in TensorRT-LLM's visual generation and in ModelOpt's exports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from engine.errors import EngineError
from engine.quant.algo import QuantAlgo

ALGORITHMS = (QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN, QuantAlgo.FP8)

_KEYS = ("quant_algo", "dynamic", "ignore", "config_groups")
# A `quantization_config` pasted from a checkpoint has these too. They do not change what is quantized.
_PROVENANCE = ("quant_method", "producer", "version")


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
        object.__setattr__(self, "quant_algo", QuantAlgo.parse(self.quant_algo))
        object.__setattr__(self, "ignore", _patterns(self.ignore))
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
        return cls(config["quant_algo"], _dynamic(config), config.get("ignore", ()))


def _dynamic(config: Mapping[str, Any]) -> bool:
    dynamic = _flag(config.get("dynamic"), "dynamic", default=True)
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
    if group.get("targets") not in (None, ["Linear"], ("Linear",)):
        raise EngineError(f"{where}.targets must be ['Linear']; leave layers out with `ignore`")
    for operand in ("weights", "input_activations"):
        if group.get(operand) is not None:
            _require_fp8(group[operand], f"{where}.{operand}")
    return _flag((group.get("weights") or {}).get("dynamic"), f"{where}.weights.dynamic", default=False)


def _require_fp8(scheme: Any, where: str) -> None:
    _require_mapping(scheme, where)
    for key, wanted in (("num_bits", "8"), ("type", "float")):
        if scheme.get(key) is not None and str(scheme[key]).strip().lower() != wanted:
            raise EngineError(f"{where}.{key} is {scheme[key]!r}, but for FP8 it is {wanted}")


def _patterns(ignore: Any) -> tuple[str, ...]:
    if ignore is None:
        return ()
    if not isinstance(ignore, list | tuple) or not all(isinstance(pattern, str) for pattern in ignore):
        raise EngineError(f"ignore must be a list of patterns of module names, not {ignore!r}")
    return tuple(pattern.strip() for pattern in ignore)


def _flag(value: Any, where: str, *, default: bool) -> bool:
    if value is None:
        return default
    if not isinstance(value, bool):
        raise EngineError(f"{where} must be true or false, not {value!r}")
    return value


def _require_mapping(value: Any, where: str) -> None:
    if not isinstance(value, Mapping):
        raise EngineError(f"{where} must be a mapping, not {value!r}")
