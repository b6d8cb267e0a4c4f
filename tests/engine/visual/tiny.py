"""Two-block versions of the six transformers, with inputs for them."""

import copy
from functools import cache

import diffusers
import torch

from engine.visual import quantize
from engine.visual.rowwise_linear import RowwiseLinear
from tests.engine.references import error

ROWWISE = {"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN", "dynamic": True}
PER_TENSOR = {"quant_algo": "FP8"}
TEXT_WIDTH = 96

_HEADS = {"num_attention_heads": 2, "attention_head_dim": 64, "num_layers": 2}
_FLUX = {**_HEADS, "num_single_layers": 2, "in_channels": 64, "guidance_embeds": True}
CONFIGS = {
    "flux1": (
        "FluxTransformer2DModel",
        dict(_FLUX, joint_attention_dim=TEXT_WIDTH, pooled_projection_dim=32, axes_dims_rope=(8, 28, 28)),
    ),
    "flux2": (
        "Flux2Transformer2DModel",
        dict(_FLUX, joint_attention_dim=TEXT_WIDTH, axes_dims_rope=(16,) * 4),
    ),
    "wan": ("WanTransformer3DModel", dict(_HEADS, text_dim=TEXT_WIDTH, ffn_dim=320, rope_max_seq_len=32)),
    "ltx2": (
        "LTX2VideoTransformer3DModel",
        dict(
            _HEADS,
            cross_attention_dim=128,
            caption_channels=TEXT_WIDTH,
            audio_num_attention_heads=2,
            audio_attention_head_dim=32,
            audio_cross_attention_dim=64,
        ),
    ),
    "cosmos3": (
        "Cosmos3OmniTransformer",
        {
            "hidden_size": 128,
            "head_dim": 64,
            "intermediate_size": 384,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "num_hidden_layers": 2,
            "vocab_size": 64,
            "rope_axes_dim": [12, 10, 10],
        },
    ),
    "qwen_image": (
        "QwenImageTransformer2DModel",
        dict(_HEADS, joint_attention_dim=TEXT_WIDTH, axes_dims_rope=(8, 28, 28)),
    ),
}
# The attention of each family's first block.
ATTENTION = dict.fromkeys(CONFIGS, "transformer_blocks.0.attn") | {
    "wan": "blocks.0.attn1",
    "ltx2": "transformer_blocks.0.attn1",
    "cosmos3": "layers.0.self_attn",
}


def transformer(family, device="cpu"):
    """A fresh copy of the family's bfloat16 model, always with the same weights."""
    return copy.deepcopy(_original(family)).to(device)


@cache
def _original(family):
    name, config = CONFIGS[family]
    torch.manual_seed(0)
    # diffusers' own `to` would log a warning about the modules that it prefers in float32.
    return torch.nn.Module.to(getattr(diffusers, name)(**config).eval(), torch.bfloat16)


def inputs(family, device="cpu"):
    generator = torch.Generator().manual_seed(1)

    def noise(*shape):
        return torch.randn(shape, generator=generator).to(device, torch.bfloat16)

    def values(*numbers):
        return torch.tensor(numbers, device=device)

    text = {"encoder_hidden_states": noise(1, 8, TEXT_WIDTH)}
    image = {**text, "hidden_states": noise(1, 16, 64), "timestep": values(0.5)}
    if family in ("flux1", "flux2"):
        axes = len(CONFIGS[family][1]["axes_dims_rope"])
        ids = {"img_ids": noise(16, axes).float().abs(), "txt_ids": torch.zeros(8, axes, device=device)}
        pooled = {"pooled_projections": noise(1, 32)} if family == "flux1" else {}
        # The model multiplies this by 1,000. A product that bfloat16 rounds would differ in compiled code.
        return {**image, **ids, **pooled, "guidance": values(4.0)}
    if family == "qwen_image":
        return {**image, "img_shapes": [(1, 4, 4)]}
    if family == "wan":
        return {**text, "hidden_states": noise(1, 16, 2, 8, 8), "timestep": values(500)}
    if family == "ltx2":
        audio = {
            "audio_hidden_states": noise(1, 9, 128),
            "audio_encoder_hidden_states": noise(1, 8, TEXT_WIDTH),
        }
        sizes = {"num_frames": 2, "height": 4, "width": 4, "audio_num_frames": 9}
        return {**text, **audio, **sizes, "hidden_states": noise(1, 32, 128), "timestep": values(500.0)}
    positions = torch.arange(24, device=device)
    return {
        "input_ids": positions[:8],
        "text_indexes": positions[:8],
        "und_len": 8,
        "sequence_length": 24,
        "position_ids": positions.expand(3, -1),
        "vision_tokens": [noise(1, 48, 1, 8, 8)],
        "vision_token_shapes": [(1, 4, 4)],
        "vision_sequence_indexes": positions[8:],
        "vision_mse_loss_indexes": positions[8:],
        "vision_timesteps": values(*[500.0] * 16),
        "vision_noisy_frame_indexes": [values(0)],
    }


@torch.no_grad()
def predict(model, family, device="cpu"):
    out = model(**inputs(family, device), return_dict=False)[0]
    return out[0] if isinstance(out, list) else out


def cosine(a, b):
    return float(torch.cosine_similarity(a.float().flatten().cpu(), b.float().flatten().cpu(), dim=0))


def assert_follows(got, want, family):
    """Assert that a quantized model's prediction is close to `want`, an unquantized one's.

    Two random blocks add so little that four of these models reach a cosine of 0.99 with no weights in them.
    So the error must also be small beside what the blocks add.
    """
    assert cosine(got, want) > 0.99
    assert error(got, want) < 0.5 * _error_without_weights(family)


@cache
def _error_without_weights(family):
    model = transformer(family)
    for name in quantized_layers(quantize(transformer(family), ROWWISE)):
        model.get_submodule(name).weight.data.zero_()
    return error(predict(model, family), predict(transformer(family), family))


def quantized_layers(model):
    return {name: module for name, module in model.named_modules() if isinstance(module, RowwiseLinear)}


def same_tensors(a, b):
    """Whether two models hold the same names, types and bits."""

    def bits(model):
        return {
            name: (tensor.dtype, tensor.shape, tensor.cpu().flatten().view(torch.uint8).numpy().tobytes())
            for name, tensor in model.state_dict().items()
        }

    return bits(a) == bits(b)
