"""Per-token FP8 quantization in one kernel. Its reference is `engine.quant.rowwise.quantize_rows`."""

# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from engine.kernels.primitives import FP8_MAX, INTERPRETED, divide, narrow
from engine.quant import fp8

_MIN_SCALE = tl.constexpr(fp8.MIN_SCALE)
# A token up to this wide is read once, and stays in registers while its scale is computed.
_MAX_BLOCK = 32768
# Warps by block size, and 1 for smaller blocks. Few warps with many loads each come closest to copy speed.
_WARPS = {4096: 2, 8192: 4, 16384: 4, 32768: 8}
_ALIGNMENT = 16

# Compiled kernels for contiguous, aligned inputs. Triton's own lookup takes longer than most of them run.
_compiled: dict[tuple[int, torch.dtype, int, bool], Any] = {}


@triton.jit
def _load(x, columns, column_stride, K: tl.constexpr):
    offsets = columns.to(tl.int64) * column_stride
    values = tl.load(x + offsets, mask=columns < K, other=0.0, eviction_policy="evict_first")
    return values.to(tl.float32) if INTERPRETED else values


@triton.jit
def _store(codes, columns, values, scale, K: tl.constexpr):
    # The cast saturates, so nothing is clamped.
    quotient = divide(values.to(tl.float32), scale)
    tl.store(codes + columns, narrow(quotient, tl.float8e4nv), mask=columns < K)


@triton.jit
def _quantize_tokens(
    x, given_scale, codes, scales, row_stride, column_stride, K: tl.constexpr, BLOCK: tl.constexpr
):
    # Go backwards: the last rows are still in the L2 cache, and the next matmul starts with the first rows.
    row = (tl.num_programs(0) - 1 - tl.program_id(0)).to(tl.int64)
    x += row * row_stride
    codes += row * K
    columns = tl.arange(0, BLOCK)

    head = _load(x, columns, column_stride, K)
    if given_scale is None:
        amax = tl.max(tl.abs(head)).to(tl.float32)
        for start in tl.static_range(BLOCK, K, BLOCK):
            amax = tl.maximum(
                amax, tl.max(tl.abs(_load(x, start + columns, column_stride, K))).to(tl.float32)
            )
        scale = tl.maximum(tl.div_rn(amax, FP8_MAX), _MIN_SCALE)
    else:
        scale = tl.load(given_scale)
    tl.store(scales + row, scale)

    _store(codes, columns, head, scale, K)
    for start in tl.static_range(BLOCK, K, BLOCK):
        _store(codes, start + columns, _load(x, start + columns, column_stride, K), scale, K)


def triton_quantize_tokens(x: Tensor, scale: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """`engine.kernels.rowwise.quantize_tokens` as one Triton kernel."""
    index = x.get_device()
    if x.is_cuda and index != torch.cuda.current_device():
        with torch.cuda.device(index):
            return triton_quantize_tokens(x, scale)

    k = x.shape[-1]
    m = x.numel() // k
    # Skip the reshape for a contiguous input, to save launch time.
    if x.is_contiguous():
        strides: tuple[int, ...] = (k, 1)
    else:
        x = x.reshape(m, k)
        strides = x.stride()
    codes = x.new_empty(m, k, dtype=fp8.FP8_DTYPE)
    scales = x.new_empty(m, dtype=torch.float32)
    block = min(1 << (k - 1).bit_length(), _MAX_BLOCK)
    address = x.data_ptr()
    key = (index, x.dtype, k, scale is None) if strides == (k, 1) and address % _ALIGNMENT == 0 else None
    kernel = _compiled.get(key) if key else None
    if kernel is not None:
        _launch(kernel, index, m, address, scale, codes.data_ptr(), scales.data_ptr(), k, 1, k, block)
    else:
        kernel = _quantize_tokens[(m,)](
            x, scale, codes, scales, *strides, k, block, num_warps=_WARPS.get(block, 1)
        )
        if key and x.is_cuda:
            _compiled[key] = kernel
    return codes, scales


def _launch(kernel: Any, device_index: int, programs: int, *arguments: Any) -> None:
    """Launch as `kernel[programs, 1, 1](*arguments)` does, skipping its device lookup and empty hooks."""
    hooks = triton.knobs.runtime
    enter, leave = hooks.launch_enter_hook, hooks.launch_exit_hook
    # A profiler may have added a hook to the chain, or replaced the chain with a function.
    if getattr(enter, "calls", enter) or getattr(leave, "calls", leave):
        kernel[programs, 1, 1](*arguments)
        return
    stream = triton.runtime.driver.active.get_current_stream(device_index)
    kernel.run(programs, 1, 1, stream, kernel.function, kernel.packed_metadata, None, None, None, *arguments)
