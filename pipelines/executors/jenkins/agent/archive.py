"""Packs a job's artifacts in one tar file, which keeps file modes and takes one request to download."""

import errno
import shutil
import tarfile
from collections.abc import Collection, Iterator
from pathlib import Path

ARCHIVE_FILE = "artifacts.tar"
MAX_ARCHIVE_BYTES = 16 * 2**30

_MAX_FILES = 100_000
_MAX_READ_BYTES = 2**20
_BAD_NAME = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)


class ArchiveError(Exception):
    """The artifacts are not the plain files that the report names."""


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile loads an extended header into memory, however large it claims to be.
        if self.issparse() or (not self.isreg() and self.size > _MAX_READ_BYTES):
            raise ArchiveError("the artifacts' archive holds more than plain files")
        member: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return member


def pack(folder: Path, names: Collection[str], archive: Path) -> None:
    with archive.open("wb") as file:
        file.writelines(stream(folder, names))


def stream(folder: Path, names: Collection[str]) -> Iterator[bytes]:
    """Check the files, and return their archive piece by piece, so that a download can begin at once."""
    root = folder.parent.resolve() / folder.name
    for name in names:
        if (root / name).resolve() != root / name or not (root / name).is_file():
            raise ArchiveError(f"the artifact {name[:80]!r} is not a plain file")
    return _pieces(root, names)


def _pieces(root: Path, names: Collection[str]) -> Iterator[bytes]:
    for name in names:
        path = root / name
        member, status = tarfile.TarInfo(name), path.stat()
        member.size, member.mode = status.st_size, status.st_mode
        yield member.tobuf()
        with path.open("rb") as file:
            while chunk := file.read(_MAX_READ_BYTES):
                yield chunk
        yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def unpack(archive: Path, names: Collection[str], folder: Path) -> None:
    """Extract exactly `names`, which `read_report` has checked. On any error, remove `folder`."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        if len(names) > _MAX_FILES:
            raise ArchiveError(f"there are more than {_MAX_FILES} artifacts")
        _extract(archive, set(names), folder)
    except (ArchiveError, tarfile.TarError, ValueError, RecursionError, OSError) as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError) and error.errno not in _BAD_NAME:
            raise
        raise ArchiveError(str(error)[:200]) from error


def _extract(archive: Path, wanted: set[str], folder: Path) -> None:
    if not archive.exists():
        raise ArchiveError("the artifacts were not archived")
    # Compression and sparse files are refused, so the output cannot be larger than the archive.
    with tarfile.open(archive, "r:", tarinfo=_Member) as tar:
        for member in tar:
            plain = member.name in wanted and member.isreg() and not member.issparse()
            if not plain or (source := tar.extractfile(member)) is None:
                raise ArchiveError(f"{member.name[:80]!r} is not a plain file that the report names")
            wanted.remove(member.name)
            target = folder / member.name
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                shutil.copyfileobj(source, file)
            target.chmod(0o755 if member.mode & 0o100 else 0o644)
    if wanted:
        raise ArchiveError(f"the artifact {min(wanted)[:80]!r} is missing")
