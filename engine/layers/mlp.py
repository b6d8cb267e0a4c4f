"""The dense feed-forward block."""

from dataclasses import dataclass

from torch import Tensor

from engine.layers.linear import Linear
from engine.models.config import Activation


@dataclass(frozen=True)
class Mlp:
    # If the activation is gated, `up` holds the gate too.
    up: Linear
    down: Linear
    activation: Activation

    @property
    def code_scale(self) -> float | None:
        return self.up.code_scale

    def __call__(self, x: Tensor) -> Tensor:
        """Return `[tokens, 1, hidden]`, as the next norm takes it."""
        return self.down(self.up(x, self.activation, self.down.code_scale)).unsqueeze(1)
