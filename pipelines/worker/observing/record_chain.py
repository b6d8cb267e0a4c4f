"""Collects inputs in order, and turns them into a chain of records."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, Literal

from ..protocol.input_records import InputRecord, record_id

Field = Literal["read", "imported", "called", "probed", "sought", "listed", "variables"]


class Inputs:
    """The fields of one record, while they are being collected."""

    def __init__(self) -> None:
        self.names: dict[Field, set[str]] = defaultdict(set)
        self.outside: dict[str, str] = {}
        self.flags: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(any(self.names.values()) or self.outside or self.flags)

    def record(self, parent: str, **others: Any) -> InputRecord:
        names: dict[str, Any] = {field: tuple(sorted(values)) for field, values in self.names.items()}
        return InputRecord(parent=parent, outside=self.outside, **names, **self.flags, **others)


class RecordChain:
    """Each link holds only the inputs that are new since the last, so its size grows with the work."""

    def __init__(self, records: dict[str, InputRecord], head: str):
        self._records = records
        self._seen: set[tuple[str, str]] = set()
        self.head = head
        # The records of the builds whose artifacts have been used.
        self.builds: tuple[str, ...] = ()
        self.pending = Inputs()

    def add(self, field: Field, value: str) -> None:
        if self._is_new(field, value):
            self.pending.names[field].add(value)

    def add_outside(self, path: str, state: str) -> None:
        if self._is_new("outside", path):
            self.pending.outside[path] = state

    def add_builds(self, records: Collection[str]) -> None:
        if records:
            self.builds = tuple(dict.fromkeys((*self.builds, *records)))

    def flag(self, field: Literal["program", "incomplete", "used_git"], value: str | bool) -> None:
        if self._is_new(field, ""):
            self.pending.flags[field] = value

    def has(self, field: Field, value: str) -> bool:
        return (field, value) in self._seen

    def link(self) -> tuple[str, ...]:
        """End the pending record. Return the ids that stand for all inputs so far."""
        if self.pending:
            self.head, self.pending = self.keep(self.pending.record(self.head)), Inputs()
        return (self.head, *self.builds)

    def keep(self, record: InputRecord) -> str:
        self._records[key := record_id(record)] = record
        return key

    def branch(self) -> "RecordChain":
        """Return a chain that goes on from here by itself."""
        self.link()
        other = RecordChain(self._records, self.head)
        other._seen, other.builds = set(self._seen), self.builds
        return other

    def _is_new(self, field: str, value: str) -> bool:
        is_new = (field, value) not in self._seen
        self._seen.add((field, value))
        return is_new
