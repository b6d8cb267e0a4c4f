"""Reads and writes specs and reports as JSON. Reports are untrusted: the commit's code can write them."""

import functools
import json
import os
import re
import stat
import types
import typing
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar

from ..atomic_write import write_atomically
from .input_records import InputRecord, fields_in_use
from .spec_and_report import PROTOCOL_VERSION, REPORT_FILE, JobReport, JobSpec

MAX_REPORT_BYTES = 64 * 2**20

# Reports must fit a database integer. Only floats outside reports, such as Unix times, may be larger.
_MAX_NUMBER = 2**31
_MAX_FLOAT = 2**53
# UTF-8 cannot hold a lone surrogate, and PostgreSQL cannot hold a NUL.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_ENCODER = json.JSONEncoder(
    default=lambda value: fields_in_use(value) if isinstance(value, InputRecord) else vars(value),
    separators=(",", ":"),
)
_field_types = functools.cache(typing.get_type_hints)

T = TypeVar("T")


class ReportError(Exception):
    """A job's report is unreadable or invalid."""


def spec_from_json(text: str) -> JobSpec:
    """Raise ValueError unless the text is a spec of this version."""
    return from_plain(JobSpec, _load_versioned(text))


def write_report(folder: Path, report: JobReport) -> None:
    write_atomically(folder / REPORT_FILE, to_json(report))


def read_report(folder: Path) -> JobReport | None:
    """Return the folder's report, or None if it has none. Raise ReportError if it is invalid."""
    path = folder / REPORT_FILE
    try:
        report = from_plain(JobReport, _load_versioned(_read_bounded(path)), storable=True)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise ReportError(f"{path}: {error}") from error
    for name in report.artifacts:
        if {"", ".", ".."} & set(name.split("/")):
            raise ReportError(f"{path}: the artifact {name[:80]!r} is not inside the job's folder")
    return report


def to_json(value: object) -> str:
    """Return nested dataclasses as one line of JSON."""
    return _ENCODER.encode(value)


def from_plain(kind: type[T], value: object, *, storable: bool = False) -> T:
    """Build a dataclass from parsed JSON. Raise ValueError for a missing or wrongly typed field.

    Unknown fields are ignored, so new fields need no new version. With `storable`, characters that a database
    would refuse are replaced.
    """
    return typing.cast(T, _convert(kind, value, storable))


def open_regular_file(path: Path) -> BinaryIO:
    """Open a file that a job could have replaced. Raise ValueError for a link, a pipe or a folder."""
    if path.is_symlink():
        raise ValueError("it is a symbolic link")
    # Without O_NONBLOCK, opening a named pipe would hang.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise ValueError("it is not a regular file")
    return os.fdopen(descriptor, "rb")


def _read_bounded(path: Path) -> str:
    with open_regular_file(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_REPORT_BYTES:
            raise ValueError(f"it is larger than {MAX_REPORT_BYTES // 2**20} MiB")
        return file.read(size).decode("utf-8-sig")


def _load_versioned(text: str) -> object:
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    version = _expect(value, dict, "an object").get("version")
    if version != PROTOCOL_VERSION:
        raise ValueError(f"its version is {version!r:.40}, and this stagebot reads {PROTOCOL_VERSION}")
    return value


def _expect(value: object, kind: type[T], name: str) -> T:
    if type(value) is not kind:
        raise ValueError(f"expected {name}, found {type(value).__name__}")
    return value


def _convert(kind: Any, value: object, storable: bool) -> object:
    if kind is str and storable:
        return _UNSTORABLE.sub("\ufffd", _expect(value, str, "str"))
    if kind in (str, bool):
        return _expect(value, kind, kind.__name__)
    if kind in (int, float):
        number = value if type(value) is int else _expect(value, kind, "a number")
        # NaN fails this comparison too.
        if not 0 <= number < (_MAX_FLOAT if kind is float and not storable else _MAX_NUMBER):
            raise ValueError("the number is out of range")
        return number
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        if value not in arguments:
            raise ValueError(f"expected one of {', '.join(arguments)}")
        return value
    if origin in (typing.Union, types.UnionType):
        return None if value is None else _convert(arguments[0], value, storable)
    if origin is tuple:
        return tuple(_convert(arguments[0], item, storable) for item in _expect(value, list, "a list"))
    members = _expect(value, dict, "an object")
    if origin is dict:
        return {_convert(str, k, storable): _convert(arguments[1], v, storable) for k, v in members.items()}
    return _build_dataclass(kind, members, storable)


def _build_dataclass(kind: Any, members: dict[str, object], storable: bool) -> object:
    fields = {}
    for name, field_type in _field_types(kind).items():
        if name in members:
            try:
                fields[name] = _convert(field_type, members[name], storable)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
    try:
        return kind(**fields)
    except TypeError as error:
        raise ValueError(str(error)) from None
