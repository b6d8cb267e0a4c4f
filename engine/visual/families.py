"""What differs between the supported families of diffusers transformers."""

from dataclasses import dataclass

from engine.errors import EngineError


@dataclass(frozen=True)
class Family:
    """One diffusers transformer class.

    The linear layers inside `blocks` are quantized, except those that match `excluded`. The embedders and the
    output projection are not: they do little of the work, and their error would reach every token. diffusers
    also casts activations to their parameters' dtype, which must therefore not be FP8.

    Each entry of `shared_inputs` names layers of one block that read the same tensor.

    `supports_cuda_graph` is set if a step can be captured, and has enough small kernels to gain from it.
    """

    class_name: str
    blocks: tuple[str, ...]
    shared_inputs: tuple[tuple[str, ...], ...]
    excluded: tuple[str, ...] = ()
    video: bool = False
    supports_cuda_graph: bool = False


def _qkv(attention: str) -> tuple[str, ...]:
    return (f"{attention}.to_q", *_kv(attention))


def _kv(attention: str) -> tuple[str, ...]:
    return (f"{attention}.to_k", f"{attention}.to_v")


def _added_qkv(attention: str) -> tuple[str, ...]:
    return tuple(f"{attention}.add_{part}_proj" for part in "qkv")


FLUX1 = Family(
    "FluxTransformer2DModel",
    blocks=("transformer_blocks", "single_transformer_blocks"),
    shared_inputs=(("proj_mlp", *_qkv("attn")), _added_qkv("attn")),
    # An IP-Adapter's projections live in the attention processor.
    excluded=("*.processor",),
    supports_cuda_graph=True,
)
FLUX2 = Family(
    "Flux2Transformer2DModel",
    blocks=("transformer_blocks", "single_transformer_blocks"),
    shared_inputs=(_qkv("attn"), _added_qkv("attn")),
)
WAN = Family(
    "WanTransformer3DModel", blocks=("blocks",), shared_inputs=(_qkv("attn1"), _kv("attn2")), video=True
)
LTX2 = Family(
    "LTX2VideoTransformer3DModel",
    blocks=("transformer_blocks",),
    shared_inputs=(
        *map(_qkv, ("attn1", "audio_attn1")),
        *map(_kv, ("attn2", "audio_attn2", "audio_to_video_attn", "video_to_audio_attn")),
    ),
    # It has one output for each head: quantizing gains nothing, and its error would scale the whole head.
    excluded=("*.to_gate_logits",),
    video=True,
)
COSMOS3 = Family(
    "Cosmos3OmniTransformer",
    blocks=("layers",),
    shared_inputs=(
        _qkv("self_attn"),
        _added_qkv("self_attn"),
        ("mlp.gate_proj", "mlp.up_proj"),
        ("mlp_moe_gen.gate_proj", "mlp_moe_gen.up_proj"),
    ),
    video=True,
)
QWEN_IMAGE = Family(
    "QwenImageTransformer2DModel",
    blocks=("transformer_blocks",),
    shared_inputs=(_qkv("attn"), _added_qkv("attn")),
)

FAMILIES = {family.class_name: family for family in (FLUX1, FLUX2, WAN, LTX2, COSMOS3, QWEN_IMAGE)}


def family_named(class_name: object) -> Family:
    """Return the family of the diffusers class of that name, or raise an error that lists the families."""
    if not isinstance(class_name, str) or class_name not in FAMILIES:
        raise EngineError(f"{class_name} is not a supported transformer; these are: {', '.join(FAMILIES)}")
    return FAMILIES[class_name]


def family_of(transformer: object) -> Family:
    """Return the family of a transformer, which may be of a subclass."""
    names = [cls.__name__ for cls in type(transformer).__mro__]
    return family_named(next((name for name in names if name in FAMILIES), names[0]))
