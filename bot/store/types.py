"""Column types that behave the same on every database."""

import hashlib
import json
from datetime import UTC, datetime
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import DateTime, Dialect, Text, TypeDecorator

_LONGEST_KEY_BYTES = 2000


class UtcDateTime(TypeDecorator[datetime]):
    """A datetime with a time zone. SQLite keeps no zone, so every value is stored as UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class JsonDocument(TypeDecorator[Any]):
    """A typed value, stored as JSON text. Replace it to change it: edits in place go unnoticed."""

    impl = Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        if value is None:
            return None
        # Unlike pydantic's serializer, `json` accepts the lone surrogates of undecodable file names.
        return json.dumps(_adapter(self.shape).dump_python(value), default=str, separators=(",", ":"))

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else _adapter(self.shape).validate_python(json.loads(value))


class SafeText(TypeDecorator[str]):
    """Text from outside. NUL and lone surrogates, which databases refuse, are stored as `?`."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _storable(value).decode()


class IndexedText(TypeDecorator[str]):
    """Text in an index. PostgreSQL limits an index row's size, so a long value is cut and ends in a hash."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None:
            return None
        data = _storable(value)
        if len(data) <= _LONGEST_KEY_BYTES:
            return data.decode()
        ending = "..." + hashlib.sha256(data).hexdigest()[:32]
        return data[: _LONGEST_KEY_BYTES - len(ending)].decode(errors="ignore") + ending


def _storable(text: str) -> bytes:
    return text.replace("\0", "?").encode(errors="replace")


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
