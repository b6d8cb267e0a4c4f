"""Finds a borrowed binary that was not built from the tested commit's sources.

The build's own rules are unknown here. So a source counts for every binary, unless one has its name or is in
its folder. A header always counts for all of them.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from pipelines.git import CommitFiles, Git
from pipelines.worker.workspace.borrowed_files import borrowed_files

_UNIT = re.compile(r"\.(c|cc|cpp|cxx|cu|pyx|rs|f|f90|s|proto)$", re.IGNORECASE)
_SHARED = re.compile(r"\.(h|hh|hpp|hxx|cuh|inl|inc|pxd|pxi|cmake)$|(^|/)(CMakeLists\.txt|meson\.build)$")
_BINARY = re.compile(r"\.(so(\.\d+)*|a|o|cubin|fatbin|ptx)$")
_FROM_PROTOBUF = re.compile(r"_pb2(_grpc)?\.py$")


def stale_binary(
    git: Git, files: CommitFiles, patterns: Sequence[str], changed: Collection[str]
) -> str | None:
    """Return what to rebuild before a job may borrow these files, or None. `changed` has deletions."""
    borrowed = borrowed_files(git.run, git.path, patterns) if patterns else []
    built = {name: (git.path / name).stat().st_mtime_ns for name in borrowed if _is_built(git.path / name)}
    if not built:
        return None
    for source in _edited_since(git, files):
        if binaries := _built_from(source, built):
            return (
                f"the borrowed {binaries[0]} was built from your working tree, whose {source} is not this "
                "commit's: check the commit out, and rebuild it"
            )
    oldest = min(built.values())
    # The working tree's list adds the files of submodules.
    paths = {*files.tree, *changed, *git.run("ls-files", "-z", "--recurse-submodules").split("\0")}
    for source in sorted(filter(_is_source, paths)):
        edited = _edited_at(git.path / source)
        if edited > oldest and (
            stale := [name for name in _built_from(source, built) if built[name] < edited]
        ):
            return (
                f"the borrowed {stale[0]} is older than {source}: rebuild it, or `touch` it if it does not "
                "depend on that file"
            )
    return None


def _is_source(path: str) -> bool:
    return bool(_UNIT.search(path) or _SHARED.search(path))


def _is_built(path: Path) -> bool:
    if _BINARY.search(path.name) or _FROM_PROTOBUF.search(path.name):
        return True
    try:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        # The job cannot read it either, and will report that.
        return False


def _built_from(source: str, built: Collection[str]) -> list[str]:
    path = PurePosixPath(source)
    candidates = [name for name in built if path.suffix == ".proto" or not _FROM_PROTOBUF.search(name)]
    if _SHARED.search(source):
        return candidates
    own_name = re.compile(rf"(lib|_)?{re.escape(path.stem)}(\..*|_pb2.*)?")
    named = [name for name in candidates if own_name.fullmatch(PurePosixPath(name).name)]
    return named or [name for name in candidates if PurePosixPath(name).parent == path.parent] or candidates


def _edited_since(git: Git, files: CommitFiles) -> list[str]:
    """List the sources that differ between the commit and the working tree, as with `--commit`."""
    listing = git.run("--no-optional-locks", "diff", "--name-only", "--no-renames", "-z", files.commit, "--")

    def differs(path: str) -> bool:
        # git lists an untracked file as deleted, even if the commit has the same content.
        content = git.ask("hash-object", "--", path)
        return content != (files.tree[path].split()[-1] if path in files.tree else None)

    return [path for path in listing.split("\0") if _is_source(path) and differs(path)]


def _edited_at(path: Path) -> int:
    """Return a file's modification time. A deleted file has that of the folder which lost it."""
    return next(place for place in (path, *path.parents) if place.exists()).stat().st_mtime_ns
