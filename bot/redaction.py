"""Masks the secrets that this process knows in what the bot shows and stores."""

import dataclasses
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

from pipelines.worker.find_secrets import credentials_in
from pipelines.worker.printable import printable
from pipelines.worker.redaction import Redactor

Value = TypeVar("Value")

# More than the longest log that a worker writes.
_MAX_FILE_BYTES = 40 * 2**20


def redactor_for(secrets: Collection[str] = ()) -> Redactor:
    """Return a redactor for `secrets` and for the credentials in this process's environment."""
    return _redactor(tuple(secrets), tuple(os.environ.items()))


def redacted(text: str, secrets: Collection[str] = ()) -> str:
    return redactor_for(secrets).text(text)


def mask_file(redactor: Redactor, path: Path) -> None:
    """Mask a finished job's file in place. A symlink is not followed, and a pipe does not block."""
    flags = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), os.fdopen(os.open(path, flags), "r+b") as file:
        data = file.read(_MAX_FILE_BYTES)
        if (masked := redactor.mask(data)) != data:
            file.seek(0)
            file.write(masked)


def displayable(redactor: Redactor, text: str) -> str:
    """Remove colours, replace unprintable characters, and mask secrets."""
    return redactor.text(printable(text))


def displayable_copy(redactor: Redactor, value: Value) -> Value:
    """Copy nested dataclasses, lists and dicts, passing every string through `displayable`."""
    return map_strings(partial(displayable, redactor), value)


def map_strings(change: Callable[[str], str], value: Value) -> Value:
    # Cached, because most strings, such as commits and states, repeat many times.
    return cast(Value, _mapped(cache(change), value))


def _mapped(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, str):
        return change(value)
    # Most other values are these, and `is_dataclass` is slow.
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list):
        return [_mapped(change, item) for item in value]
    if isinstance(value, dict):
        return {name: _mapped(change, item) for name, item in value.items()}
    if dataclasses.is_dataclass(kind := type(value)):
        return kind(**_mapped(change, vars(value)))
    return value


@lru_cache(maxsize=8)
def _redactor(secrets: tuple[str, ...], environment: tuple[tuple[str, str], ...]) -> Redactor:
    variables = dict(environment)
    found = [*secrets, *credentials_in(variables)]
    # The setting holds either the key or the path of its file.
    with suppress(KeyError, OSError, ValueError, RuntimeError):
        found.append(Path(variables["STAGEBOT_GITHUB_APP_KEY"].strip()).expanduser().read_text("utf-8-sig"))
    return Redactor(found)
