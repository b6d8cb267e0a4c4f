"""A mixture of experts with unquantized weights, `[experts, inputs, outputs]` as transformers stores them."""

from typing import TYPE_CHECKING

from torch import Tensor

from engine.config.model import Activation
from engine.layers.experts import Experts

if TYPE_CHECKING:
    from engine.kernels.fp4_matmul import Routes


class DenseExperts(Experts):
    def _matmul(
        self, x: Tensor, weights: dict[str, Tensor], routes: "Routes", activation: Activation
    ) -> Tensor:
        from engine.kernels.grouped_matmul import grouped_matmul

        assert self.sm is not None
        return grouped_matmul(
            x,
            weights["weight"],
            weights["bias"],
            routes,
            sm=self.sm,
            apply_shares=weights is self.down,
            activation=activation,
        )

    def _project(self, x: Tensor, weights: dict[str, Tensor], expert: int) -> Tensor:
        return x.float() @ weights["weight"][expert].float() + weights["bias"][expert]
