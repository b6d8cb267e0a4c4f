"""Reads the JSON and text files of a model folder. Every error names the file and the key."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar, cast

from pydantic import StrictBool, TypeAdapter, ValidationError, confloat, conint

from engine.config.validation import explain, one_of
from engine.errors import EngineError

MAX_FILE_BYTES = 64 << 20

T = TypeVar("T")
_adapter = cache(TypeAdapter)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise EngineError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise EngineError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise EngineError(f"{path}: not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


class Fields:
    """One JSON object. A null counts as absent. A getter with no default raises if its key is absent."""

    def __init__(self, values: Mapping[str, Any], where: str, prefix: str = "") -> None:
        self.values, self.where, self._prefix = values, where, prefix

    @classmethod
    def read(cls, path: Path) -> "Fields":
        text = read_text(path)
        try:
            values = json.loads(text)
        except json.JSONDecodeError as error:
            raise EngineError(f"{path}:{error.lineno}: not JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise EngineError(f"{path}: nested too deeply, or holds a number that is too long") from None
        if not isinstance(values, dict):
            raise EngineError(f"{path}: expected a JSON object")
        return cls(values, str(path))

    @classmethod
    def read_if_present(cls, path: Path) -> "Fields":
        return cls.read(path) if path.exists() else cls({}, str(path))

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def refuse(self, key: str, cause: str) -> NoReturn:
        raise EngineError(f"{self.where}: {self._prefix}{key} {cause}")

    def first_of(self, *keys: str) -> str:
        """Return the first of `keys` that is present, or `keys[0]` if none is."""
        return next((key for key in keys if key in self), keys[0])

    def get(self, key: str, kind: Any, default: T | None = None) -> T:
        """Return the key's value, once pydantic has validated it as the type `kind`."""
        if key not in self:
            return self.refuse(key, "is missing") if default is None else default
        try:
            return cast(T, _adapter(kind).validate_python(self.values[key]))
        except ValidationError as errors:
            raise EngineError(f"{self.where}: {explain(errors, self._prefix + key)}") from None

    def count(self, key: str, default: int | None = None, most: int = 1 << 30) -> int:
        return self.get(key, conint(strict=True, gt=0, le=most), default)

    def number(self, key: str, default: float | None = None) -> float:
        return self.get(key, confloat(strict=True, gt=0, lt=1e30), default)

    def flag(self, key: str, default: bool | None = None) -> bool:
        return self.get(key, StrictBool, default)

    def choice(self, key: str, choices: tuple[str, ...], default: str | None = None) -> str:
        return self.get(key, Annotated[str, one_of(*choices)], default)

    def section(self, key: str) -> "Fields":
        """Return a nested object, which is empty if the key is absent."""
        return Fields(self.get(key, dict, {}), self.where, f"{self._prefix}{key}.")
