"""Writes the output folder of `convert` and `build`."""

import json
import shutil
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress
from torch import Tensor

from engine.atomic_write import atomic_write
from engine.checkpoints.checkpoint import FORMAT_VERSION, MANIFEST_FILE, Checkpoint
from engine.checkpoints.companion_files import COMPANION_FILES
from engine.checkpoints.shards import INDEX_FILE, MAX_SHARD_BYTES, write_shards
from engine.checkpoints.tensor_specs import ModuleSpec
from engine.config.fields import Fields
from engine.errors import EngineError

# The names that an output folder may hold.
_WRITTEN = (
    *(Path(pattern).parts[0] for pattern in COMPANION_FILES),
    *("config.json", MANIFEST_FILE, INDEX_FILE, "model-?????.safetensors"),
)


def write_model(
    source: Checkpoint,
    output: Path,
    tensors_of: Callable[[ModuleSpec], Mapping[str, Tensor]],
    *,
    config_changes: Mapping[str, Any],
    manifest: Mapping[str, Any],
) -> None:
    """Write `source` to `output`, taking each module's tensors from `tensors_of`. Progress goes to stderr.

    Memory use stays near the size of one of the source's shards. An earlier output is replaced; any other
    folder that is not empty is refused.
    """
    output = output.expanduser().resolve()
    _check_replaceable(output, source.folder.resolve())
    modules = source.modules
    config = {**Fields.read(source.folder / "config.json").values, **config_changes}
    config.pop("torch_dtype", None)
    with atomic_write(output) as folder, Progress(console=Console(stderr=True)) as progress:
        folder.mkdir()
        tracked = progress.track(modules, description=escape(output.name))
        tensors = ((m.name + key, tensor) for m in tracked for key, tensor in tensors_of(m).items())
        write_shards(tensors, folder, min(source.shards.largest_bytes, MAX_SHARD_BYTES))
        for path in (path for pattern in COMPANION_FILES for path in source.folder.glob(pattern)):
            copy = folder / path.relative_to(source.folder)
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)
        files = {"config.json": config, MANIFEST_FILE: {"version": FORMAT_VERSION, **manifest}}
        for name, values in files.items():
            (folder / name).write_text(json.dumps(values, indent=2) + "\n")


def _check_replaceable(output: Path, source: Path) -> None:
    if output == source:
        raise EngineError(f"{output}: the output folder must not be the input folder")
    if output.exists() and not output.is_dir():
        raise EngineError(f"{output}: exists, and is not a folder")
    # The final rename cannot safely replace either of these, so fail before doing the work.
    if output.is_mount() or output == Path.cwd():
        raise EngineError(f"{output}: is a mount point or the current folder; name a new folder inside it")
    names = sorted(path.name for path in output.iterdir()) if output.exists() else []
    ours = _WRITTEN if MANIFEST_FILE in names else ()
    for name in names:
        if not any(fnmatchcase(name, pattern) for pattern in ours):
            raise EngineError(
                f"{output}: holds {name}, which the engine did not write; choose another folder"
            )
