"""Resolves a path or a Hugging Face hub name to a local folder."""

import os
import re
from pathlib import Path

from engine.checkpoints.companion_files import COMPANION_FILES
from engine.checkpoints.shards import INDEX_FILE, SINGLE_FILE, shard_names
from engine.config.fields import Fields
from engine.errors import EngineError

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def hub_name(source: str | os.PathLike[str]) -> str | None:
    """Return `source` if it is a hub name: `owner/model`, where `owner` is not a local folder."""
    name = str(source)
    return name if _HUB_NAME.fullmatch(name) and not Path(name).parent.is_dir() else None


def resolve_folder(source: str | os.PathLike[str]) -> Path:
    """Return the local folder. For a hub name, download everything but the weights."""
    try:
        if name := hub_name(source):
            return _download(name, ["*.json", *COMPANION_FILES])
        path = Path(source).expanduser()
        if not path.is_dir():
            raise EngineError(f"{source}: {'not a' if path.exists() else 'no such'} folder")
    except (OSError, RuntimeError, TypeError) as error:
        raise EngineError(f"expected a folder or a hub name: {error}") from None
    return path


def download_weights(name: str, folder: Path) -> Path:
    """Download the weights of the hub model whose other files are in `folder`, and return their folder."""
    # Fetch only the listed files: a repository may hold the same weights again in other formats.
    sharded = (folder / INDEX_FILE).exists()
    return _download(name, list(shard_names(Fields.read(folder / INDEX_FILE))) if sharded else [SINGLE_FILE])


def _download(name: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # The hub and its HTTP client have no common exception class.
        cause = str(error).strip().partition("\n")[0]
        raise EngineError(f"{name}: no such folder, and the hub download failed: {cause}") from error
