"""One prompt through a diffusers pipeline of any supported family."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers.pipelines.ltx2.utils import STAGE_2_DISTILLED_SIGMA_VALUES

from engine.errors import EngineError
from engine.visual.families import LTX2, family_of
from engine.visual.media import Media

_UPSAMPLER = "latent_upsampler"
# Wan's pipeline takes no frame rate: this is the one that it was trained at.
_DEFAULT_FPS = 16
_OWN_ARGUMENTS = ("prompt", "generator", "output_type", "return_dict")
_NO_GUIDANCE = {
    "guidance_scale": 1.0,
    "audio_guidance_scale": 1.0,
    "modality_scale": 1.0,
    "audio_modality_scale": 1.0,
    "stg_scale": 0.0,
    "audio_stg_scale": 0.0,
}


@dataclass(frozen=True)
class Request:
    """`options` are arguments of the pipeline's call. `two_stage` is for LTX-2."""

    prompt: str
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    two_stage: bool = False


def generate(pipeline: Any, request: Request) -> Media:
    """Run the pipeline. One seed gives the same starting noise on every device."""
    accepted = inspect.signature(pipeline.__call__).parameters
    for name in request.options:
        if name not in accepted or name in _OWN_ARGUMENTS:
            known = ", ".join(name for name in accepted if name not in _OWN_ARGUMENTS)
            raise EngineError(f"{type(pipeline).__name__} has no option {name!r}; it has: {known}")
    defaults = {name: parameter.default for name, parameter in accepted.items()}
    generator = torch.Generator().manual_seed(request.seed)
    arguments: dict[str, Any] = {"prompt": request.prompt, "generator": generator, **request.options}
    try:
        if request.two_stage:
            output = _two_stages(pipeline, arguments, defaults)
        else:
            output = pipeline(**arguments, output_type="pil")
    except EngineError:
        raise
    except (ValueError, TypeError) as error:
        # This is how a pipeline refuses a size or a combination, or fails on an option of the wrong kind.
        raise EngineError(f"{type(pipeline).__name__}: {error}") from error
    settings = defaults | arguments
    return _media(pipeline, output, settings.get("frame_rate", settings.get("fps", _DEFAULT_FPS)))


def _two_stages(pipeline: Any, arguments: dict[str, Any], defaults: Mapping[str, Any]) -> Any:
    """Generate at half the size, double the latents, then refine them in three unguided steps."""
    if family_of(pipeline.transformer) != LTX2:
        raise EngineError(f"two stages are for LTX-2, not {type(pipeline).__name__}")
    folder = Path(pipeline.name_or_path) / _UPSAMPLER
    if not folder.is_dir():
        raise EngineError(f"{folder}: not found; two stages need the latent upsampler there")
    size = {side: arguments.get(side, defaults[side]) for side in ("height", "width")}
    multiple = 2 * pipeline.vae_spatial_compression_ratio
    if any(length % multiple for length in size.values()):
        raise EngineError(f"for two stages, the height and the width must be multiples of {multiple}")
    upsampler = diffusers.LTX2LatentUpsamplerModel.from_pretrained(
        folder, dtype=pipeline.transformer.dtype, use_safetensors=True
    )

    draft = pipeline(**arguments | {side: length // 2 for side, length in size.items()}, output_type="latent")
    with torch.no_grad():
        latents = upsampler.to(draft.frames.device)(draft.frames.to(upsampler.dtype))

    sigmas = STAGE_2_DISTILLED_SIGMA_VALUES
    refinement = {
        "latents": latents,
        "audio_latents": draft.audio,
        "sigmas": sigmas,
        "noise_scale": sigmas[0],
    }
    scheduler = pipeline.scheduler
    # The second stage's noise levels are final, so the scheduler must not shift them.
    pipeline.scheduler = scheduler.from_config(
        scheduler.config, use_dynamic_shifting=False, shift_terminal=None
    )
    try:
        return pipeline(**arguments | _NO_GUIDANCE | refinement, output_type="pil")
    finally:
        pipeline.scheduler = scheduler


def _media(pipeline: Any, output: Any, fps: float) -> Media:
    if "images" in output:
        return Media(output.images[:1], fps)
    if "video" in output:
        return Media(output.video, fps)
    if "audio" in output:
        rate = pipeline.vocoder.config.output_sampling_rate
        return Media(output.frames[0], fps, output.audio[0].float().cpu(), rate)
    return Media(output.frames[0], fps)
