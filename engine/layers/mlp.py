"""The dense feed-forward block."""

from dataclasses import dataclass

from torch import Tensor

from engine.config.model import Activation
from engine.layers.linear_formats import Linear


@dataclass(frozen=True)
class Mlp:
    # With a gated activation, `up` is the gate and up projections, interleaved.
    up: Linear
    down: Linear
    activation: Activation

    @property
    def fp8_input_scale(self) -> float | None:
        return self.up.fp8_input_scale

    def __call__(self, x: Tensor) -> Tensor:
        """Return `[tokens, 1, hidden]`, the shape that `Norm` takes as its `update`."""
        return self.down(self.up(x, self.activation, self.down.fp8_input_scale)).unsqueeze(1)
