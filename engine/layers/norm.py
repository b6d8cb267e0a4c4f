"""The norm before attention and before the MLP, fused with the residual addition."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Norm:
    """LayerNorm if it has a bias, or else RMSNorm. Both tensors are float32."""

    gain: Tensor
    bias: Tensor | None
    eps: float
    sm: int | None

    def __call__(
        self, residual: Tensor, update: Tensor | None, out_scale: float | None
    ) -> tuple[Tensor, Tensor]:
        """Return the new residual and its norm. With an `out_scale`, the norm is quantized to FP8.

        `update` is `[tokens, parts, hidden]`: summing a token's expert outputs here saves a kernel launch.
        """
        if self.sm is not None:
            from engine.kernels.norm import add_and_norm

            return add_and_norm(residual, update, self.gain, self.bias, self.eps, out_scale, self.sm)
        if update is not None:
            residual = (residual.float() + update.float().sum(1)).to(residual.dtype)
        if self.bias is None:
            normed = functional.rms_norm(residual.float(), [len(self.gain)], self.gain, self.eps)
        else:
            normed = functional.layer_norm(residual.float(), [len(self.gain)], self.gain, self.bias, self.eps)
        return residual, normed.to(residual.dtype)
