"""Copies artifacts from one job's checkout to another's. No path or link may lead outside them."""

import shutil
from collections.abc import Iterator, Sequence, Set
from pathlib import Path, PurePosixPath

from ..errors import InfrastructureError, JobError
from ..protocol.codec import ReportError, read_report
from ..protocol.spec_and_report import ARTIFACTS_FOLDER

MAX_FILES = 10_000
MAX_BYTES = 10 * 2**30


def save_artifacts(pattern: str, checkout: Path, output: Path, *, saved: Set[str]) -> list[str]:
    """Copy the files and folders that `pattern` matches to the job's output, and return the file names.

    Raise JobError and copy nothing if these files plus `saved` exceed the limits.
    """
    parts = PurePosixPath(pattern).parts
    if not parts or parts[0].startswith("/") or ".." in parts:
        raise JobError(f"the artifact pattern {pattern!r} must name files inside the checkout")
    try:
        names = sorted({file.relative_to(checkout).as_posix() for file in _files(pattern, checkout)})
    except ValueError as error:
        raise JobError(f"the artifact pattern {pattern!r} is wrong: {error}") from error
    if not names:
        raise JobError(f"the artifact pattern {pattern!r} matches no file")
    every = {*saved, *names}
    if len(every) > MAX_FILES:
        raise JobError(f"with {pattern!r}, the job's artifacts are more than {MAX_FILES:,} files")
    if sum((checkout / name).stat().st_size for name in every) > MAX_BYTES:
        raise JobError(f"with {pattern!r}, the job's artifacts are larger than {MAX_BYTES // 2**30} GiB")
    _copy(names, checkout, output / ARTIFACTS_FOLDER)
    return names


def place_artifacts(output: Path, checkout: Path) -> None:
    """Copy the artifacts of the job whose output folder is `output` into the checkout."""
    try:
        report = read_report(output)
    except ReportError as error:
        raise InfrastructureError(f"the artifacts of job {output.name} are unusable: {error}") from error
    stored = output / ARTIFACTS_FOLDER
    if report is None or not all((stored / name).is_file() for name in report.artifacts):
        raise InfrastructureError(f"the artifacts of job {output.name} are gone")
    _copy(report.artifacts, stored, checkout)


def _files(pattern: str, checkout: Path) -> Iterator[Path]:
    for match in checkout.glob(pattern):
        _require_inside(match, checkout)
        yield from filter(Path.is_file, match.rglob("*") if match.is_dir() else [match])


def _copy(names: Sequence[str], source: Path, destination: Path) -> None:
    for name in names:
        target = destination / name
        _require_inside(source / name, source)
        _require_inside(target.parent, destination)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            # If the commit has a link here, writing to it would change the link's target.
            target.unlink(missing_ok=True)
        except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            raise JobError(f"the artifact {name} clashes with a file or folder of the commit") from error
        shutil.copy(source / name, target)


def _require_inside(path: Path, root: Path) -> None:
    # Do not resolve the root itself: a job could have replaced that folder with a link.
    if not path.resolve().is_relative_to(root.parent.resolve() / root.name):
        raise JobError(
            f"the artifact path {path.relative_to(root)} is a link that leads outside the checkout"
        )
