"""The working tree that a command reads, and its catalog."""

import argparse
import os
import stat
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipelines.catalog.catalog import Catalog
from pipelines.catalog.load import STAGE_TABLE, UPSTREAM_PIPELINE, load_lists, load_table, load_waivers
from pipelines.catalog.model import Finding, StageTable
from pipelines.errors import InputError

_HELP_WIDTH = 80
_NEVER_SOURCE = ("__pycache__", "node_modules")


class DiskFiles:
    """A folder as the catalog's `Files`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def read(self, path: str, *, limit: int) -> bytes | None:
        # A question can read thousands of files, and `open` makes twice the system calls for each.
        try:
            descriptor = os.open(f"{self.root}/{path}", os.O_RDONLY | os.O_NONBLOCK)
        except PermissionError as problem:
            raise InputError(f"{path}: cannot be read: {problem.strerror}") from None
        except (OSError, ValueError):
            return None
        try:
            status = os.fstat(descriptor)
            return os.read(descriptor, min(limit, status.st_size)) if stat.S_ISREG(status.st_mode) else None
        finally:
            os.close(descriptor)

    def under(self, folder: str) -> Sequence[str]:
        if not folder and (known := self._known_to_git()) is not None:
            return known
        found = []
        for place, folders, names in os.walk(self.root / folder):
            folders[:] = [name for name in folders if not name.startswith(".") and name not in _NEVER_SOURCE]
            inside = Path(place).relative_to(self.root).as_posix()
            found += [name if inside == "." else f"{inside}/{name}" for name in names]
        return sorted(found)

    def _known_to_git(self) -> list[str] | None:
        """List what a commit made now would hold, which leaves out environments and build products."""
        if not (self.root / ".git").exists():
            return None
        from pipelines.git import Git

        listing = Git(self.root).ask("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        if listing is None:
            return None
        return sorted({path for path in listing.split("\0")[:-1] if os.path.lexists(self.root / path)})


def new_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"stagebot {command}",
        description=description,
        # Asking for the terminal's width would import three compression libraries on every call.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=_HELP_WIDTH),
    )
    parser.add_argument(
        "--repo-root",
        type=Path,
        metavar="FOLDER",
        help="the repository, which may be a TensorRT-LLM checkout (default: the one that you stand in)",
    )
    return parser


def sm_number(text: str) -> int:
    """Read `90`, `sm90`, `SM_90` or `9.0`."""
    digits = text.lower().removeprefix("sm").removeprefix("_").replace(".", "", 1)
    if not (digits.isascii() and digits.isdigit() and len(digits) in (2, 3)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an SM, such as 90 or sm120")
    return int(digits)


def working_tree(root: Path | None) -> DiskFiles:
    """Give the folder asked for, or else the nearest one from here upwards that has a stage table."""
    if root is not None:
        if not root.is_dir():
            raise InputError(f"--repo-root {root}: there is no such folder")
        return DiskFiles(root)
    here = Path.cwd()
    for folder in (here, *here.parents):
        if any((folder / mark).exists() for mark in (STAGE_TABLE, UPSTREAM_PIPELINE, ".git")):
            return DiskFiles(folder)
    return DiskFiles(here)


def find_table(files: DiskFiles) -> tuple[StageTable, list[Finding]]:
    """Give our stage table, or else the one in TensorRT-LLM's pipeline with the warnings of reading it."""
    if (table := load_table(files)) is not None:
        return table, []
    from pipelines.catalog.trtllm.importer import load_upstream_table

    if (imported := load_upstream_table(files)) is None:
        problem = f"{files.root} has neither {STAGE_TABLE} nor {UPSTREAM_PIPELINE}"
        raise InputError(f"{problem}; run `stagebot init`, or give --repo-root")
    return imported


def open_catalog(files: DiskFiles, *, with_waivers: bool = True) -> Catalog:
    table, findings = find_table(files)
    lists, list_findings = load_lists(files)
    waivers, waiver_findings = load_waivers(files) if with_waivers else ([], [])
    findings += (*list_findings, *waiver_findings)
    return Catalog(table=table, lists=lists, waivers=tuple(waivers), findings=tuple(findings))


def tell(message: object) -> None:
    """Write to standard error, which keeps standard output fit for scripts."""
    print(message, file=sys.stderr)


def tell_findings(findings: Iterable[Finding]) -> int:
    """Report what could not be read. The exit status is 2 if an answer may lack something because of it."""
    status = 0
    for finding in findings:
        if finding.severity != "note":
            tell(finding)
        if finding.severity == "error":
            status = 2
    return status


def print_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2))
