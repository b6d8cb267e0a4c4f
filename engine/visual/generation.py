"""Runs one prompt through a diffusers pipeline of any supported family."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers.pipelines.ltx2.utils import STAGE_2_DISTILLED_SIGMA_VALUES

from engine.errors import EngineError
from engine.visual.media import Media

_UPSAMPLER = "latent_upsampler"
# Wan's pipeline has no frame rate argument. It was trained at 16 frames a second.
_DEFAULT_FPS = 16
_RATE_ARGUMENTS = ("frame_rate", "fps")
# Users cannot set these: a request always has one prompt and one result.
_OWN_ARGUMENTS = (
    "prompt",
    "generator",
    "output_type",
    "return_dict",
    "num_images_per_prompt",
    "num_videos_per_prompt",
)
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


def check_request(request: Request, pipeline_class: Any) -> None:
    """Raise EngineError for the mistakes that can be found before any weight is read."""
    known = [name for name in _defaults(pipeline_class) if name not in _OWN_ARGUMENTS]
    for name, value in request.options.items():
        if name not in known:
            raise EngineError(f"{pipeline_class.__name__} has no option {name!r}; it has: {', '.join(known)}")
        if name in _RATE_ARGUMENTS and not (isinstance(value, int | float) and 1 <= value < math.inf):
            raise EngineError(f"{name} must be a number of at least 1, not {value!r}")
    if request.two_stage and not pipeline_class.__name__.startswith("LTX2"):
        raise EngineError(f"two stages are for LTX-2, not {pipeline_class.__name__}")


def generate(pipeline: Any, request: Request) -> Media:
    """Run a request that passed `check_request`. One seed gives the same starting noise on every device."""
    defaults = _defaults(type(pipeline))
    generator = torch.Generator().manual_seed(request.seed)
    arguments: dict[str, Any] = {"prompt": request.prompt, "generator": generator, **request.options}
    try:
        if request.two_stage:
            output = _two_stages(pipeline, arguments, defaults)
        else:
            output = pipeline(**arguments, output_type="pil")
    except (EngineError, torch.OutOfMemoryError):
        raise
    except (ValueError, TypeError, AttributeError, ArithmeticError, RuntimeError) as error:
        # A pipeline validates few of its arguments. A wrong one can raise any of these where it is used.
        given = ", ".join(f"{name}={value!r}" for name, value in request.options.items()) or "its defaults"
        raise EngineError(f"{type(pipeline).__name__} failed with {given}: {error}") from error
    settings = defaults | arguments
    fps = next((settings[name] for name in _RATE_ARGUMENTS if name in settings), _DEFAULT_FPS)
    return _media(pipeline, output, fps)


def _defaults(pipeline_class: Any) -> dict[str, Any]:
    _self, *parameters = inspect.signature(pipeline_class.__call__).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}


def _two_stages(pipeline: Any, arguments: dict[str, Any], defaults: Mapping[str, Any]) -> Any:
    """Generate at half the size, double the latents, then refine them in three unguided steps."""
    folder = Path(pipeline.name_or_path) / _UPSAMPLER
    if not folder.is_dir():
        raise EngineError(f"{folder}: not found; two stages need the latent upsampler there")
    size = {side: arguments.get(side, defaults[side]) for side in ("height", "width")}
    multiple = 2 * pipeline.vae_spatial_compression_ratio
    if any(length % multiple for length in size.values()):
        raise EngineError(f"for two stages, the height and the width must be multiples of {multiple}")
    try:
        upsampler = diffusers.LTX2LatentUpsamplerModel.from_pretrained(
            folder, dtype=pipeline.transformer.dtype, use_safetensors=True
        )
    except OSError as error:
        raise EngineError(f"{folder}: {error}") from error

    draft = pipeline(**arguments | {side: length // 2 for side, length in size.items()}, output_type="latent")
    with torch.no_grad():
        latents = upsampler.to(draft.frames.device)(draft.frames.to(upsampler.dtype))

    sigmas = STAGE_2_DISTILLED_SIGMA_VALUES
    drafts = {"latents": latents, "audio_latents": draft.audio}
    noise = {"sigmas": sigmas, "noise_scale": sigmas[0]}
    scheduler = pipeline.scheduler
    # The second stage's noise levels are final, so the scheduler must not shift them.
    pipeline.scheduler = scheduler.from_config(
        scheduler.config, use_dynamic_shifting=False, shift_terminal=None
    )
    try:
        return pipeline(**arguments | _NO_GUIDANCE | noise | drafts, output_type="pil")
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
