"""Writes a model folder whole, or not at all."""

import fcntl
import glob
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress
from torch import Tensor

from engine.checkpoints.fields import Fields
from engine.checkpoints.folder import FORMAT_VERSION, MANIFEST_FILE, Checkpoint
from engine.checkpoints.layout import Module
from engine.checkpoints.shards import INDEX_FILE, MAX_SHARD_BYTES, write_shards
from engine.errors import EngineError

# Copied, so that an output folder can be used with nothing beside it.
_CARRIED = (
    "hf_quant_config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)
_WRITTEN = (*_CARRIED, "config.json", MANIFEST_FILE, INDEX_FILE, "model-?????.safetensors")


def write_model(
    source: Checkpoint,
    output: Path,
    tensors_of: Callable[[Module], Mapping[str, Tensor]],
    *,
    config_changes: Mapping[str, Any],
    manifest: Mapping[str, Any],
) -> None:
    """Write `source` to `output` with each module as `tensors_of` gives it, showing progress on stderr.

    Memory stays near the size of one of the source's shards. An earlier output is replaced; any other
    folder that holds something is refused.
    """
    output = output.expanduser().resolve()
    _check_replaceable(output, source.folder.resolve())
    modules = source.modules
    config = {**Fields.read(source.folder / "config.json").values, **config_changes}
    config.pop("torch_dtype", None)
    with _staged(output) as folder, Progress(console=Console(stderr=True)) as progress:
        tracked = progress.track(modules, description=escape(output.name))
        tensors = ((m.name + key, tensor) for m in tracked for key, tensor in tensors_of(m).items())
        write_shards(tensors, folder, min(source.shards.largest_bytes, MAX_SHARD_BYTES))
        for name in _CARRIED:
            if (source.folder / name).exists():
                shutil.copyfile(source.folder / name, folder / name)
        (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
        (folder / MANIFEST_FILE).write_text(
            json.dumps({"version": FORMAT_VERSION, **manifest}, indent=2) + "\n"
        )


def _check_replaceable(output: Path, source: Path) -> None:
    if output == source:
        raise EngineError(f"{output}: the output folder must not be the input folder")
    if output.exists() and not output.is_dir():
        raise EngineError(f"{output}: exists, and is not a folder")
    # Found now, not at the end: neither can be renamed over without harm.
    if output.is_mount() or output == Path.cwd():
        raise EngineError(f"{output}: is a mount point or the current folder; name a new folder inside it")
    names = sorted(path.name for path in output.iterdir()) if output.exists() else []
    ours = _WRITTEN if MANIFEST_FILE in names else ()
    for name in names:
        if not any(fnmatchcase(name, pattern) for pattern in ours):
            raise EngineError(
                f"{output}: holds {name}, which the engine did not write; choose another folder"
            )


@contextmanager
def _staged(output: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `output` if the block succeeds."""
    prefix = f".{output.name}.partial-"
    staging = output.with_name(prefix + uuid.uuid4().hex[:8])
    earlier = staging.with_name(f"{staging.name}-earlier")
    try:
        # What a process that was killed outright left behind may be as large as the model.
        for leftover in output.parent.glob(glob.escape(prefix) + "[0-9a-f]" * 8):
            with _claim(leftover) as abandoned:
                if abandoned:
                    shutil.rmtree(leftover, ignore_errors=True)
        staging.mkdir(parents=True)
        with _claim(staging):
            yield staging
            if output.exists():
                output.rename(earlier)
            staging.rename(output)
    except OSError as error:
        raise EngineError(f"{output}: cannot be written: {error}") from None
    finally:
        if earlier.exists() and not output.exists():
            earlier.rename(output)
        for leftover in (staging, earlier):
            shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def _claim(folder: Path) -> Iterator[bool]:
    """Lock `folder` for the block. False means that a live process has it, or that it cannot be locked."""
    with ExitStack() as stack:
        locked = False
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = True
        yield locked
