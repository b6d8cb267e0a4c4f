"""Turns a published module's tensors into the layout that the kernels read."""

from torch import Tensor

from engine.quant.algo_names import QuantAlgo
from engine.quant.fp4 import repack_mxfp4, repack_nvfp4


def repack(algo: QuantAlgo | None, published: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors as `ModuleSpec.packed` describes them, with a scale for each quantized row."""
    packed = dict(published)
    if "weight_packed" in packed:
        packed = _as_modelopt(packed)
    if algo is QuantAlgo.FP8:
        # q, k and v have different scales, so their fused weight needs one for each row.
        packed["weight_scale"] = published["weight_scale"].repeat(len(published["weight"]))
    elif algo is QuantAlgo.NVFP4:
        parts = repack_nvfp4(packed["weight"], packed["weight_scale"], packed.pop("weight_scale_2"))
        packed["weight"], packed["group_scales"], packed["weight_scale"] = parts
    elif algo is QuantAlgo.W4A16_MXFP4:
        parts = repack_mxfp4(packed.pop("blocks"), packed.pop("scales"))
        packed["weight"], packed["group_scales"], packed["weight_scale"] = parts
    return packed


def _as_modelopt(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Convert compressed-tensors' NVFP4, whose global scales are the reciprocals of ModelOpt's."""
    tensors["weight"] = tensors.pop("weight_packed")
    tensors["weight_scale_2"] = 1 / tensors.pop("weight_global_scale")
    if "input_global_scale" in tensors:
        tensors["input_scale"] = 1 / tensors.pop("input_global_scale")
    return tensors
