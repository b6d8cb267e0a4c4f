"""A mixture of experts whose MXFP4 weights stay packed."""

from dataclasses import dataclass

from torch import Tensor

from engine.kernels.rowwise import quantize_tokens
from engine.layers.activation import reference_activation
from engine.layers.linear import Linear
from engine.models.config import Activation
from engine.quant.fp4 import unpack_fp4
from engine.quant.rowwise import quantize_rows


@dataclass(frozen=True)
class Experts:
    router: Linear
    gate_up: dict[str, Tensor]
    down: dict[str, Tensor]
    chosen: int
    activation: Activation
    # W4A8: each expert's inputs are rounded to FP8, with a scale for each token.
    fp8_inputs: bool
    sm: int | None
    code_scale: None = None

    def __call__(self, x: Tensor) -> Tensor:
        """Return `[tokens, chosen, hidden]`: each chosen expert's output, times its share."""
        logits = self.router(x)
        if self.sm is None:
            return self._reference(x, logits)

        from engine.kernels.fp4_product import fp4_product
        from engine.kernels.routing import route

        routes, y = route(logits, self.chosen, self.sm), x
        for weights, activation in ((self.gate_up, self.activation), (self.down, Activation.NONE)):
            inputs, scales = quantize_tokens(y) if self.fp8_inputs else (y, None)
            y = fp4_product(
                inputs,
                weights,
                sm=self.sm,
                dtype=x.dtype,
                x_scale=scales,
                routes=routes,
                apply_shares=weights is self.down,
                activation=activation,
            )
        return y.view(len(x), self.chosen, -1)

    def _reference(self, x: Tensor, logits: Tensor) -> Tensor:
        experts, shares = reference_routing(logits, self.chosen)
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


def reference_routing(logits: Tensor, chosen: int) -> tuple[Tensor, Tensor]:
    """Return each token's experts, best first, and a softmax over just their logits."""
    best, experts = logits.float().sort(dim=-1, descending=True, stable=True)
    return experts[:, :chosen], best[:, :chosen].softmax(-1)
