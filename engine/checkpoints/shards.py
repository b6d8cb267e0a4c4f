"""A model's safetensors files, read and written a tensor at a time."""

import json
from collections.abc import Iterable
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from engine.config.fields import MAX_FILE_BYTES, Fields
from engine.errors import EngineError

SINGLE_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"
MAX_SHARD_BYTES = 2 << 30

# A stored tensor's safetensors dtype and shape.
Header = tuple[str, tuple[int, ...]]


class Shards:
    """The tensors of a folder. Opening it reads only the headers."""

    def __init__(self, folder: Path, stem: str = "model") -> None:
        self._paths: dict[str, Path] = {}
        self.headers: dict[str, Header] = {}
        paths = _shard_paths(folder, stem)
        for path in paths:
            self._add(path)
        self.largest_bytes = max(path.stat().st_size for path in paths)

    def read(self, name: str) -> Tensor:
        """Return a memory-mapped tensor. The mapping is its own, so dropping the tensor frees the pages."""
        with safe_open(self._paths[name], "pt") as file:
            tensor: Tensor = file.get_tensor(name)
        return tensor

    def _add(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as file:
                for name in file.keys():  # noqa: SIM118 (the file is no mapping)
                    if name in self._paths:
                        raise EngineError(f"{path}: {name} is also in {self._paths[name].name}")
                    view = file.get_slice(name)
                    self._paths[name], self.headers[name] = path, (view.get_dtype(), tuple(view.get_shape()))
        except SafetensorError as error:
            raise EngineError(f"{path}: {_diagnose(path) or f'not a safetensors file ({error})'}") from None
        except OSError as error:
            raise EngineError(f"{path}: cannot be read: {error}") from None


def shard_names(index: Fields) -> dict[str, str]:
    """Map each file that an index lists to one of the tensors in it."""
    files: dict[str, str] = index.get("weight_map", dict[str, str], {})
    if not files:
        index.refuse("weight_map", "is missing or empty")
    names = {name: tensor for tensor, name in files.items()}
    for name, tensor in names.items():
        if Path(name).name != name or not name.endswith(".safetensors"):
            index.refuse(
                f"weight_map.{tensor}", f"must name a safetensors file beside the index, not {name!r}"
            )
    return names


def write_shards(tensors: Iterable[tuple[str, Tensor]], folder: Path, shard_bytes: int) -> None:
    """Write `tensors` and their index, keeping at most `shard_bytes` plus one tensor in memory."""
    files: dict[str, str] = {}
    pending: dict[str, Tensor] = {}

    def flush() -> None:
        name = f"model-{len(set(files.values())) + 1:05}.safetensors"
        try:
            save_file(pending, folder / name, metadata={"format": "pt"})
        except SafetensorError as error:
            raise EngineError(f"{folder / name}: cannot be written: {error}") from None
        # safetensors creates the file with mode 0600, whatever the umask.
        (folder / name).chmod(folder.stat().st_mode & 0o666)
        files.update(dict.fromkeys(pending, name))
        pending.clear()

    for name, tensor in tensors:
        if pending and sum(each.nbytes for each in pending.values()) + tensor.nbytes > shard_bytes:
            flush()
        pending[name] = tensor.contiguous()
    flush()
    (folder / INDEX_FILE).write_text(json.dumps({"metadata": {}, "weight_map": files}, indent=1))


def _shard_paths(folder: Path, stem: str) -> list[Path]:
    single, index = folder / f"{stem}.safetensors", folder / f"{stem}.safetensors.index.json"
    if not index.exists():
        if not single.is_file():
            raise EngineError(f"{folder}: has no {single.name} or {index.name}; only safetensors are read")
        return [single]
    names = shard_names(Fields.read(index))
    for name, tensor in names.items():
        if not (folder / name).is_file():
            raise EngineError(f"{folder / name}: missing; {index.name} says that it holds {tensor}")
    return [folder / name for name in sorted(names)]


def _diagnose(path: Path) -> str | None:
    """Explain an unreadable file better than safetensors does: a Git LFS pointer, or a truncated file."""
    with path.open("rb") as file:
        start = file.read(8)
        if start == b"version ":
            return "a Git LFS pointer, not the weights; run `git lfs pull`"
        header_bytes = int.from_bytes(start, "little")
        if header_bytes > MAX_FILE_BYTES:
            return None
        data_bytes = path.stat().st_size - 8 - header_bytes
        if data_bytes < 0:
            return "truncated inside its header"
        try:
            header = json.loads(file.read(header_bytes))
            ends = [
                (entry["data_offsets"][1], name) for name, entry in header.items() if name != "__metadata__"
            ]
            return f"truncated inside {min(end for end in ends if end[0] > data_bytes)[1]}"
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None
