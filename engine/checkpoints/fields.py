"""JSON configuration files, read so that every complaint names the file and the key."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from engine.errors import EngineError

MAX_FILE_BYTES = 64 << 20


def read_text(path: Path) -> str:
    """Return a text file's content, in whichever Unicode encoding an editor saved it."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise EngineError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except OSError as error:
        raise EngineError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise EngineError(f"{path}: not Unicode text ({error.reason} at byte {error.start})") from None


class Fields:
    """One JSON object. A null counts as absent; a getter without a default demands its key."""

    def __init__(self, values: Mapping[str, Any], where: str, prefix: str = "") -> None:
        self.values, self._where, self._prefix = values, where, prefix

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
        raise EngineError(f"{self._where}: {self._prefix}{key} {cause}")

    def first_of(self, *keys: str) -> str:
        """Return the first of several spellings that is present, or else the first."""
        return next((key for key in keys if key in self), keys[0])

    def count(self, key: str, default: int | None = None, most: int = 1 << 30) -> int:
        value: int = self._get(key, default, (int,), "a whole number")
        if not 0 < value <= most:
            self.refuse(key, f"must be from 1 to {most}, not {value}")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = self._get(key, default, (int, float), "a number")
        if not 0 < value < 1e30:
            self.refuse(key, f"must be a positive number, not {value}")
        return float(value)

    def flag(self, key: str, default: bool | None = None) -> bool:
        return bool(self._get(key, default, (bool,), "true or false"))

    def text(self, key: str, default: str | None = None) -> str:
        return str(self._get(key, default, (str,), "text"))

    def choice(self, key: str, choices: tuple[str, ...], default: str | None = None) -> str:
        """Return the one of `choices` that the key holds, in any letter case."""
        value = self.text(key, default)
        matches = [choice for choice in choices if choice.lower() == value.strip().lower()]
        if not matches:
            self.refuse(key, f"is {value!r}; the engine supports {', '.join(choices)}")
        return matches[0]

    def texts(self, key: str) -> tuple[str, ...]:
        values = self._get(key, [], (list,), "a list")
        if not all(isinstance(value, str) for value in values):
            self.refuse(key, "must be a list of texts")
        return tuple(values)

    def token_ids(self, key: str) -> tuple[int, ...]:
        value = self._get(key, [], (int, list), "a token id or a list of them")
        values = value if isinstance(value, list) else [value]
        if not all(type(item) is int for item in values):
            self.refuse(key, "must be a token id or a list of them")
        return tuple(values)

    def section(self, key: str) -> "Fields":
        """Return a nested object, which is empty if the key is absent."""
        return Fields(self._get(key, {}, (dict,), "an object"), self._where, f"{self._prefix}{key}.")

    def _get(self, key: str, default: Any, kinds: tuple[type, ...], expected: str) -> Any:
        if key not in self:
            if default is None:
                self.refuse(key, "is missing")
            return default
        value = self.values[key]
        if type(value) not in kinds:
            self.refuse(key, f"must be {expected}, not {json.dumps(value)[:60]}")
        return value
