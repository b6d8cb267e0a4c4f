"""Finds the working tree, reads its catalog, and writes files into it."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from pipelines.catalog.load import STAGE_TABLE, UPSTREAM_PIPELINE, load_lists, load_table, load_waivers
from pipelines.catalog.model import Finding
from pipelines.catalog.stage_contents import Catalog
from pipelines.catalog.trtllm.importer import load_upstream_table
from pipelines.errors import InputError
from pipelines.git import Git
from pipelines.worker.atomic_write import replacing

_NOT_SOURCE = ("__pycache__", "node_modules")


class DiskFiles:
    """Implements the catalog's `Files` on a folder."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, path: str, *, limit: int) -> bytes | None:
        # Joined as text, since `/` would drop the root if the path is absolute.
        file = Path(f"{self.root}/{path}")
        try:
            if not file.is_file():
                return None
            with file.open("rb") as stream:
                return stream.read(limit)
        except PermissionError as problem:
            raise InputError(f"{path}: cannot be read: {problem.strerror}") from None
        except OSError:
            return None

    def under(self, folder: str) -> Sequence[str]:
        if not folder and (paths := self._files_not_ignored()) is not None:
            return paths
        found = []
        for parent, folders, names in os.walk(self.root / folder):
            folders[:] = [name for name in folders if not name.startswith(".") and name not in _NOT_SOURCE]
            inside = Path(parent).relative_to(self.root).as_posix()
            found += [name if inside == "." else f"{inside}/{name}" for name in names]
        return sorted(found)

    def _files_not_ignored(self) -> list[str] | None:
        """List the tracked and new files, without git-ignored ones such as environments and build output."""
        if not (self.root / ".git").exists():
            return None
        listing = Git(self.root).ask("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        if listing is None:
            return None
        return sorted({path for path in listing.split("\0")[:-1] if os.path.lexists(self.root / path)})


def working_tree(root: Path | None) -> DiskFiles:
    """Return `root`, or else the nearest folder from here upwards that has a stage table or a `.git`."""
    if root is not None:
        if not root.is_dir():
            raise InputError(f"--repo-root {root}: there is no such folder")
        return DiskFiles(root)
    here = Path.cwd()
    for folder in (here, *here.parents):
        if any((folder / mark).exists() for mark in (STAGE_TABLE, UPSTREAM_PIPELINE, ".git")):
            return DiskFiles(folder)
    return DiskFiles(here)


def open_catalog(files: DiskFiles, *, with_waivers: bool = True) -> Catalog:
    """Read the catalog. Without stages.yml, the stage table is imported from TensorRT-LLM's pipeline."""
    findings: list[Finding] = []
    if (table := load_table(files)) is None:
        if (imported := load_upstream_table(files)) is None:
            problem = f"{files.root} has neither {STAGE_TABLE} nor {UPSTREAM_PIPELINE}"
            raise InputError(f"{problem}; run `stagebot init`, or give --repo-root")
        table, findings = imported
    lists, list_findings = load_lists(files)
    waivers, waiver_findings = load_waivers(files) if with_waivers else ([], [])
    findings += (*list_findings, *waiver_findings)
    return Catalog(table=table, lists=lists, waivers=tuple(waivers), findings=tuple(findings))


def save_file(path: Path, data: bytes) -> None:
    """Replace a user's file atomically. It keeps its mode, and a symlink stays a symlink."""
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as temporary:
            temporary.write_bytes(data)
            if target.exists():
                shutil.copymode(target, temporary)
    except OSError as problem:
        raise InputError(f"{path}: cannot be written: {problem.strerror}") from None
