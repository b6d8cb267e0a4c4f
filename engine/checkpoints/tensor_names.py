"""The other names that producers give a checkpoint's tensors."""

from collections.abc import Collection

# Buffers that transformers computes from the config, whatever a checkpoint stores.
_IGNORED = ("rotary_emb.inv_freq", ".input_scale_ub")

# The ending of the engine's name for a tensor, and the other endings that mean the same.
_SPELLINGS = {
    ".k_proj.k_scale": (".k_scale", ".k_proj.output_scale", ".kv_scale"),
    ".v_proj.v_scale": (".v_scale", ".v_proj.output_scale", ".kv_scale"),
    # Despite its name, `weight_scale_inv` multiplies too.
    ".weight_scale": (".weight_scale_inv",),
    ".input_scale": (".activation_scale", ".act_scale"),
}
_EMBEDDING, _HEAD = "model.embed_tokens.weight", "lm_head.weight"


def stored_names(names: Collection[str], tied_embeddings: bool) -> dict[str, str]:
    """Map the engine's name for each tensor to its name in the files.

    A tensor keeps its own name if another has the engine's, so that the check reports it as unused.
    """
    stored: dict[str, str] = {}
    for name in names:
        if not name.endswith(_IGNORED):
            free = [each for each in _engine_names(name) if each not in names and each not in stored]
            stored |= dict.fromkeys(free or [name], name)
    if tied_embeddings and _EMBEDDING not in stored and _HEAD in stored:
        stored[_EMBEDDING] = stored.pop(_HEAD)
    return stored


def _engine_names(name: str) -> list[str]:
    return [
        name.removesuffix(other) + ending
        for ending, others in _SPELLINGS.items()
        for other in others
        if name.endswith(other) and not name.endswith(ending)
    ]
