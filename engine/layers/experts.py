"""A mixture of experts whose MXFP4 weights stay packed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from torch import Tensor

from engine.config.model import Activation
from engine.kernels.rowwise import quantize_tokens
from engine.kernels.tiles import MAX_MATVEC_TOKENS
from engine.layers.activation import reference_activation
from engine.layers.linear_formats import Linear
from engine.quant.fp4 import unpack_fp4
from engine.quant.rowwise import quantize_rows

if TYPE_CHECKING:
    from engine.kernels.fp4_matmul import Routes


@dataclass(frozen=True)
class Experts:
    router: Linear
    gate_up: dict[str, Tensor]
    down: dict[str, Tensor]
    top_k: int
    activation: Activation
    # True for W4A8, which rounds each expert's inputs to FP8 with a scale for each token.
    fp8_inputs: bool
    sm: int | None
    fp8_input_scale: None = None

    def __call__(self, x: Tensor) -> Tensor:
        """Return `[tokens, top_k, hidden]`: each chosen expert's output, times its routing weight."""
        logits = self.router(x)
        if self.sm is None:
            return self._reference(x, logits)

        from engine.kernels.fp4_matvec import fp4_matvec_experts
        from engine.kernels.routing import route

        is_w4a16 = "group_scales" in self.down and x.element_size() == 2 and not self.fp8_inputs
        if is_w4a16 and len(x) <= MAX_MATVEC_TOKENS:
            y = fp4_matvec_experts(x, logits, self.gate_up, self.down, self.top_k, self.activation, self.sm)
            return y.view(len(x), self.top_k, -1)
        routes = route(logits, self.top_k, self.sm)
        y = self._matmul(x, self.gate_up, routes, self.activation)
        return self._matmul(y, self.down, routes, Activation.NONE).view(len(x), self.top_k, -1)

    def _matmul(
        self, x: Tensor, weights: dict[str, Tensor], routes: "Routes", activation: Activation
    ) -> Tensor:
        from engine.kernels.fp4_matmul import fp4_matmul

        assert self.sm is not None
        inputs, scales = quantize_tokens(x) if self.fp8_inputs else (x, None)
        return fp4_matmul(
            inputs,
            weights,
            sm=self.sm,
            dtype=x.dtype,
            x_scale=scales,
            routes=routes,
            apply_shares=weights is self.down,
            activation=activation,
        )

    def _reference(self, x: Tensor, logits: Tensor) -> Tensor:
        experts, shares = reference_routing(logits, self.top_k)
        out = x.new_empty((*experts.shape, x.shape[1]))
        for expert in range(logits.shape[1]):
            tokens, choices = (experts == expert).nonzero(as_tuple=True)
            if len(tokens):
                y = reference_activation(self._project(x[tokens], self.gate_up, expert), self.activation)
                y = self._project(y.to(x.dtype), self.down, expert)
                out[tokens, choices] = (y * shares[tokens, choices, None]).to(x.dtype)
        return out

    def _project(self, x: Tensor, weights: dict[str, Tensor], expert: int) -> Tensor:
        if self.fp8_inputs:
            codes, scales = quantize_rows(x)
            x = codes.float() * scales[:, None]
        weight = unpack_fp4(weights["weight"][expert], weights["group_scales"][expert])
        return x.float() @ weight.T * weights["weight_scale"][expert] + weights["bias"][expert]


def reference_routing(logits: Tensor, top_k: int) -> tuple[Tensor, Tensor]:
    """Return each token's experts, best first, and their routing weights: a softmax over their logits."""
    best, experts = logits.float().sort(dim=-1, descending=True, stable=True)
    return experts[:, :top_k], best[:, :top_k].softmax(-1)
