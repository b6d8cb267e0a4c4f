"""How a checkpoint is quantized, whichever tool wrote it. `producers/` reads this from its files."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache

from engine.quant.algo_names import QuantAlgo

# A config may list more patterns than the `re` module caches.
_compile = cache(re.compile)


class Inputs(Enum):
    """How a layer's activations are quantized."""

    UNQUANTIZED = auto()
    STORED_SCALE = auto()
    PER_TOKEN = auto()


@dataclass(frozen=True)
class Scheme:
    """How one layer is quantized."""

    # The layout of the weight and its scales. `FP8` has one scale, and `FP8_PER_CHANNEL_PER_TOKEN` one a row.
    weights: QuantAlgo
    inputs: Inputs
    # Inputs are clamped to this magnitude before each token is scaled.
    input_limit: float | None = None
    # compressed-tensors' NVFP4, which has other tensor names, and global scales that divide.
    global_scales: bool = False


SCHEMES = {
    QuantAlgo.FP8: Scheme(QuantAlgo.FP8, Inputs.STORED_SCALE),
    QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN: Scheme(QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN, Inputs.PER_TOKEN),
    QuantAlgo.NVFP4: Scheme(QuantAlgo.NVFP4, Inputs.STORED_SCALE),
    QuantAlgo.W4A16_NVFP4: Scheme(QuantAlgo.NVFP4, Inputs.UNQUANTIZED),
    QuantAlgo.W4A16_MXFP4: Scheme(QuantAlgo.W4A16_MXFP4, Inputs.UNQUANTIZED),
}
MXFP4 = SCHEMES[QuantAlgo.W4A16_MXFP4]


@dataclass(frozen=True)
class CheckpointQuant:
    """A pattern is a glob of module names, or a regular expression after "re:"."""

    # The first pattern that matches a layer gives its scheme.
    targets: tuple[tuple[str, Scheme], ...] = ()
    # Modules left unquantized, with their submodules.
    exclude: tuple[str, ...] = ()
    fp8_kv_cache: bool = False

    @classmethod
    def uniform(cls, algo: QuantAlgo, exclude: tuple[str, ...] = ()) -> "CheckpointQuant":
        return cls((("*", SCHEMES[algo]),), exclude)

    @property
    def schemes(self) -> tuple[Scheme, ...]:
        return tuple(dict.fromkeys(scheme for _, scheme in self.targets))

    @property
    def algo(self) -> QuantAlgo | None:
        """The algorithm's name, if all quantized layers use one that has a name."""
        return next((algo for algo, scheme in SCHEMES.items() if self.schemes == (scheme,)), None)

    def scheme_of(self, module: str) -> Scheme | None:
        """Return how the linear layer `module` is stored. MXFP4 is only for experts."""
        if MXFP4 in self.schemes or any(covers(pattern, module) for pattern in self.exclude):
            return None
        return next((scheme for pattern, scheme in self.targets if matches(pattern, module)), None)


def matches(pattern: str, module: str) -> bool:
    if pattern.startswith("re:"):
        return _compile(pattern[3:]).match(module) is not None
    return fnmatchcase(module, pattern)


def covers(pattern: str, module: str) -> bool:
    """Whether `pattern` matches `module` or a module that contains it."""
    return matches(pattern, module) or (not pattern.startswith("re:") and matches(f"{pattern}.*", module))
