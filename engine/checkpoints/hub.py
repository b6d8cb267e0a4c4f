"""Finds the folder behind a path or a hub name."""

import os
import re
from pathlib import Path

from engine.checkpoints.fields import Fields
from engine.checkpoints.shards import INDEX_FILE, SINGLE_FILE, shard_names
from engine.errors import EngineError

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def resolve_folder(source: str | os.PathLike[str], *, weights: bool = True) -> Path:
    """Return `source` if it is a folder, or else download the model of that name from the hub."""
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    if not _HUB_NAME.fullmatch(str(source)) or path.parent.is_dir():
        raise EngineError(f"{source}: no such folder")
    folder = _download(str(source), ["*.json", "*.jinja"])
    if weights:
        # By name, since a repository may hold the same weights again in other layouts.
        sharded = (folder / INDEX_FILE).exists()
        names = list(shard_names(Fields.read(folder / INDEX_FILE))) if sharded else [SINGLE_FILE]
        _download(str(source), names)
    return folder


def _download(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # The hub's errors and its HTTP client's share no narrower base.
        cause = str(error).strip().partition("\n")[0]
        raise EngineError(f"{name}: no such folder, and the hub did not give it: {cause}") from error
