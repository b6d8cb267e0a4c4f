"""A generated image or video, and the files that hold one."""

import importlib.util
import tempfile
from dataclasses import dataclass
from pathlib import Path

from diffusers.utils import encode_video, make_image_grid
from PIL import Image
from torch import Tensor

from engine.atomic_write import atomic_write, write_errors
from engine.errors import EngineError

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
_VIDEO_SUFFIXES = (".mp4", ".webp", ".gif", ".png")


@dataclass(frozen=True)
class Media:
    """An image is one frame. `audio` is `[channels, samples]`."""

    frames: list[Image.Image]
    fps: float
    audio: Tensor | None = None
    sample_rate: int | None = None


def check_output(path: Path, *, video: bool) -> None:
    """Raise EngineError unless `save` could write `path`. Call it before spending time on a generation."""
    suffixes = _VIDEO_SUFFIXES if video else _IMAGE_SUFFIXES
    if path.suffix.lower() not in suffixes:
        raise EngineError(f"{path}: {'a video' if video else 'an image'} is written as {', '.join(suffixes)}")
    if path.suffix.lower() == ".mp4" and importlib.util.find_spec("av") is None:
        raise EngineError(f"{path}: MP4 needs PyAV (pip install av); .webp, .gif and .png do not")
    prepare_folder(path.parent)
    with write_errors(path):
        if path.is_dir():
            raise EngineError(f"{path}: is a folder")


def prepare_folder(folder: Path) -> None:
    """Create `folder` if need be, and raise EngineError unless files can be written there."""
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def save(media: Media, path: Path) -> None:
    """Write `media` atomically, in the format that the suffix names. Only MP4 keeps sound."""
    with atomic_write(path) as draft:
        first, *rest = media.frames
        if path.suffix.lower() == ".mp4":
            encode_video(media.frames, round(media.fps), str(draft), media.audio, media.sample_rate)
        elif rest:
            first.save(
                draft, save_all=True, append_images=rest, duration=1000 / media.fps, loop=0, lossless=True
            )
        else:
            first.save(draft, quality=95, lossless=True)


def side_by_side(left: Media, right: Media) -> Media:
    """Join two results of the same size frame by frame, so that videos play in sync."""
    pairs = zip(left.frames, right.frames, strict=True)
    return Media([make_image_grid(pair, rows=1, cols=2) for pair in pairs], left.fps)
