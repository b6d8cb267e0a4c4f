"""Compiles, for one SM and with no GPU, every kernel that the engine would launch there.

Real decoders at published shapes take real steps on the meta device, and each launch is turned into a
compilation. So the kernels, tiles and argument types are the engine's own choices, and no list can go stale.
It runs as a program, `python -m tests.engine.kernels.compiling SM`, because it replaces Triton's driver.
"""

import contextlib
import json
import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from engine.checkpoints.checkpoint import Checkpoint
from engine.checkpoints.quant_config import CheckpointQuant
from engine.checkpoints.tensor_specs import BYTES, FP8, module_specs
from engine.config.model import Activation
from engine.kernels.forward_batch import ForwardBatch, Span
from engine.kernels.support import Feature, kernel_for
from engine.layers.rotary import rotation_table
from engine.quant.algo_names import QuantAlgo
from engine.quant.fp8 import FP8_DTYPE
from engine.runtime.kernel_plan import PlanOptions, make_plan
from engine.runtime.loader import DecoderBuilder
from engine.runtime.paged_cache import PagedCache
from engine.runtime.tensor_parallel import TensorParallel
from tests.engine.references import SHAPES


def compile_instead_of_launching(sm):
    """Return a dictionary that fills with the kernels compiled from now on."""
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", sm, 32),
    )
    triton.runtime.driver.set_active(driver)
    compiled, run = {}, triton.JITFunction.run

    def compile_only(self, *args, warmup, **kwargs):
        kernel = run(self, *args, warmup=True, **kwargs)
        compiled[kernel.hash] = kernel

    triton.JITFunction.run = compile_only
    # The meta device has no autocast to switch off, and no values for the loader to read scales from.
    torch.Tensor.__float__ = lambda self: 1.0
    torch.autocast = lambda *args, **kwargs: contextlib.nullcontext()
    return compiled


def take_steps(config, quant, sm, options, batches, dtype=torch.bfloat16):
    """Run a mixed step and a decode step for each of `batches`, pairs of sequences and prompt length."""

    def read(name):
        types = {BYTES: torch.uint8, FP8: FP8_DTYPE}
        return {
            key: torch.empty(
                spec.shape,
                dtype=types.get(spec.types, torch.float32 if "scale" in key else dtype),
                device="meta",
            )
            for key, spec in modules[name].packed.items()
        }

    config = replace(config, windows=config.windows[:2])
    modules = {module.name: module for module in module_specs(config, quant)}
    decoder = DecoderBuilder(config, make_plan(quant, sm, options), dtype, modules, read).decoder(
        TensorParallel()
    )
    cache = PagedCache(decoder, 64, 4096)
    cache.resize(64)
    rotation = rotation_table(config.rope, config.head_size, 4096, cache.device)
    for sequences, length in batches:
        prompts, decodes = [Span(0, length, 0)] * sequences, [Span(0, 1, length)] * sequences
        for spans in (decodes + prompts, decodes):
            batch = ForwardBatch.from_spans(spans, [0] * sum(span.length for span in spans), cache.device)
            decoder.head(decoder(batch.ids, batch, cache.layers, rotation)[:sequences])


def run_everything(sm):
    nemotron, gpt_oss = (Checkpoint.open(SHAPES / name) for name in ("nemotron-mini-4b", "gpt-oss-20b"))
    llama = replace(nemotron.config, activation=Activation.SWIGLU, centered_norm=False)
    batches = [(1, 3968), (32, 128)]
    take_steps(nemotron.config, nemotron.quant, sm, PlanOptions(), [*batches, (64, 128)])
    take_steps(gpt_oss.config, gpt_oss.quant, sm, PlanOptions(), [*batches, (1, 128), (1, 512)])
    take_steps(replace(gpt_oss.config, experts=128), gpt_oss.quant, sm, PlanOptions(), batches[:1])
    take_steps(gpt_oss.config, gpt_oss.quant, sm, PlanOptions(), [(1, 128)], torch.float32)
    take_steps(gpt_oss.config, CheckpointQuant(), sm, PlanOptions(), batches[:1])
    take_steps(gpt_oss.config, CheckpointQuant(), sm, PlanOptions(), [(1, 128)], torch.float32)
    take_steps(
        replace(llama, head_norms=True),
        CheckpointQuant.uniform(QuantAlgo.NVFP4),
        sm,
        PlanOptions(),
        batches[:1],
    )
    if kernel_for(Feature.MXFP4_W4A8, sm):
        take_steps(gpt_oss.config, gpt_oss.quant, sm, PlanOptions(quantize_activations=True), batches[:1])
    if kernel_for(Feature.FP8_ROWWISE, sm):
        from engine.kernels.rowwise_matmul import triton_rowwise_matmul
        from engine.kernels.rowwise_quantize import triton_quantize_tokens

        take_steps(
            llama,
            CheckpointQuant.uniform(QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN),
            sm,
            PlanOptions(),
            batches[1:],
        )
        # These two are chosen by the device that a tensor is on, so the meta device does not reach them.
        codes, scales = triton_quantize_tokens(torch.empty((3072, 3072), dtype=torch.bfloat16, device="meta"))
        triton_rowwise_matmul(codes, scales, codes, scales, None, torch.float16)


def leaves_a_dot_from_registers_running(kernel):
    """Return whether a loop goes round again while Hopper's matmul may still read an operand's registers."""
    dot = r"warp_group_dot %[^\n]* : tensor<"
    return bool(re.search(rf"{dot}(?:(?!pendings = 0 ).)*?scf\.yield", kernel.asm["ttgir"], re.S))


def describe(kernel):
    instructions = re.findall(
        r"^\s*(?:@\S+\s+)?((?:wgmma\.mma_async|mma\.sync|tcgen05\.mma)\S*)", kernel.asm["ptx"], re.M
    )
    return {
        "name": kernel.name,
        "shared_bytes": kernel.metadata.shared,
        "binary_bytes": len(kernel.asm["cubin"]),
        "mma_instructions": sorted(set(instructions)),
        "leaves_dot_running": leaves_a_dot_from_registers_running(kernel),
    }


if __name__ == "__main__":
    kernels = compile_instead_of_launching(int(sys.argv[1]))
    run_everything(int(sys.argv[1]))
    print(json.dumps([describe(kernel) for kernel in kernels.values()]))
