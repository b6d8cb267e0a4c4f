"""Loads a checkpoint's weights into a decoder, with the kernels that the plan chose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from engine.checkpoints.checkpoint import Checkpoint
from engine.checkpoints.quant_config import Scheme
from engine.checkpoints.random_weights import random_tensors
from engine.checkpoints.repack import repack
from engine.checkpoints.tensor_specs import OUTPUT_DIMS, ModuleSpec, module_specs
from engine.config.model import ModelConfig
from engine.kernels.support import Feature
from engine.layers.attention import Attention
from engine.layers.dense_experts import DenseExperts
from engine.layers.experts import Experts
from engine.layers.linear_formats import DenseLinear, Fp8Linear, Linear, Nvfp4Linear, UnfusedLinear, join
from engine.layers.mlp import Mlp
from engine.layers.norm import Norm
from engine.models.decoder import Block, Decoder
from engine.quant.fp8 import FP8_DTYPE
from engine.runtime.kernel_plan import KernelPlan, feature_of
from engine.runtime.tensor_parallel import TensorParallel

Tensors = dict[str, Tensor]


def load_decoder(
    checkpoint: Checkpoint,
    plan: KernelPlan,
    dtype: torch.dtype,
    device: torch.device,
    parallel: TensorParallel,
    *,
    random_weights: bool = False,
) -> Decoder:
    """Load one module at a time, so that peak memory stays close to the size of the loaded model."""
    parallel.check(checkpoint.config, checkpoint.quant)
    generator = torch.Generator(device).manual_seed(0)
    listed = module_specs(checkpoint.config, checkpoint.quant) if random_weights else checkpoint.modules
    modules = {module.name: module for module in listed}

    def read(name: str) -> Tensors:
        module = modules[name]
        if random_weights:
            tensors = random_tensors(module, dtype, generator)
        else:
            tensors = checkpoint.read(module, dtype, device)
            tensors = tensors if checkpoint.packed else repack(module.algo, tensors)
        return parallel.split(name, tensors)

    return DecoderBuilder(checkpoint.config, plan, dtype, modules, read).decoder(parallel)


@dataclass(frozen=True)
class DecoderBuilder:
    config: ModelConfig
    plan: KernelPlan
    dtype: torch.dtype
    modules: dict[str, ModuleSpec]
    # Returns the packed tensors of the module of that name.
    read: Callable[[str], Tensors]

    def decoder(self, parallel: TensorParallel) -> Decoder:
        embedding = self.read("model.embed_tokens.")
        head = self._linear(["lm_head."]) if "lm_head." in self.modules else self._layer(None, embedding)
        blocks = [self._block(f"model.layers.{i}.", window) for i, window in enumerate(self.config.windows)]
        return Decoder(
            config=self.config,
            embedding=embedding["weight"],
            blocks=blocks,
            final_norm=self._norm("model.norm."),
            head=head,
            kv_heads=self.config.kv_heads // parallel.size,
            all_reduce=parallel.all_reduce,
            cache_dtype=FP8_DTYPE if Feature.FP8_KV_CACHE in self.plan.kernels else self.dtype,
        )

    def _block(self, prefix: str, window: int) -> Block:
        extras = self.read(f"{prefix}self_attn.")
        # With no stored KV cache scales, use 1, for which FP8 covers 0.002 to 448.
        scales = extras if Feature.FP8_KV_CACHE in self.plan.kernels else {}
        attention = Attention(
            qkv=self._linear([f"{prefix}self_attn.{name}_proj." for name in "qkv"]),
            out=self._linear([f"{prefix}self_attn.o_proj."]),
            sinks=extras.get("sinks"),
            window=window,
            rotated_pairs=len(self.config.rope.frequencies),
            key_scale=float(scales.get("k_proj.k_scale", 1)),
            value_scale=float(scales.get("v_proj.v_scale", 1)),
            sm=self.plan.sm,
            query_norm=self._head_norm(f"{prefix}self_attn.q_norm."),
            key_norm=self._head_norm(f"{prefix}self_attn.k_norm."),
            norm_eps=self.config.norm_eps,
        )
        attention_norm = self._norm(f"{prefix}input_layernorm.")
        mlp_norm = self._norm(f"{prefix}post_attention_layernorm.")
        return Block(attention_norm, attention, mlp_norm, self._mlp(f"{prefix}mlp."))

    def _mlp(self, prefix: str) -> Mlp | Experts:
        activation = self.config.activation
        if self.config.experts:
            return self._experts(prefix)
        names = ("gate", "up") if activation.gated else ("up",)
        up = self._linear([f"{prefix}{name}_proj." for name in names], interleave=True)
        return Mlp(up, self._linear([f"{prefix}down_proj."]), activation)

    def _experts(self, prefix: str) -> Experts:
        names = [f"{prefix}experts.{name}_proj" for name in ("gate_up", "down")]
        if dense := names[0] in self.modules:
            gate_up, down = ({"weight": part[""], "bias": part["_bias"]} for part in map(self.read, names))
        else:
            gate_up, down = (self.read(f"{name}_") for name in names)
        return (DenseExperts if dense else Experts)(
            router=self._linear([f"{prefix}router."]),
            gate_up=gate_up,
            down=down,
            top_k=self.config.experts_per_token,
            activation=self.config.activation,
            fp8_inputs=self.plan.quantize_activations,
            sm=self.plan.sm,
        )

    def _head_norm(self, name: str) -> Tensor | None:
        return self.read(name)["weight"].float() if self.config.head_norms else None

    def _norm(self, name: str) -> Norm:
        tensors = {key: tensor.float() for key, tensor in self.read(name).items()}
        gain = tensors["weight"] + 1 if self.config.centered_norm else tensors["weight"]
        return Norm(gain, tensors.get("bias"), self.config.norm_eps, self.plan.sm)

    def _linear(self, names: Sequence[str], interleave: bool = False) -> Linear:
        """Fuse layers that read the same input into one matmul, if they are quantized the same way."""
        schemes, parts = [self.modules[name].scheme for name in names], [self.read(name) for name in names]
        if len(parts) == 1:
            return self._layer(schemes[0], parts[0])
        if len(set(schemes)) > 1 or len({float(part.get("input_scale", 1)) for part in parts}) > 1:
            return UnfusedLinear(list(map(self._layer, schemes, parts)), interleave, self.plan.sm)
        fused = dict(parts[0])
        for key in OUTPUT_DIMS.keys() & fused.keys():
            fused[key] = join([part[key] for part in parts], OUTPUT_DIMS[key], interleave)
        return self._layer(schemes[0], fused)

    def _layer(self, scheme: Scheme | None, tensors: Tensors) -> Linear:
        kernels, sm = self.plan.kernels, self.plan.sm
        if scheme is not None:
            feature = feature_of(scheme)
            if not self.plan.quantize_activations:
                tensors.pop("input_scale", None)
            if feature is Feature.NVFP4:
                return Nvfp4Linear(tensors, self.dtype, kernels[feature], sm)
            if feature is not Feature.DENSE and feature in kernels:
                return Fp8Linear(tensors, self.dtype, kernels[feature], sm, scheme.input_limit)
            widened = tensors["weight"].float() * tensors.pop("weight_scale")[:, None]
            tensors["weight"] = widened.to(self.dtype)
        return DenseLinear(tensors, self.dtype, kernels[Feature.DENSE], sm)
