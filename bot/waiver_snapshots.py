"""The files through which the service tells `stagebot waivers`, which opens no database, what it knows."""

import hashlib
import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pipelines.catalog.model import Waiver
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.protocol.codec import from_plain, to_json

SNAPSHOT_VERSION = 1
MAX_SNAPSHOT_BYTES = 64 * 2**20


@dataclass(frozen=True, kw_only=True)
class Standing:
    """The latest probes of one model's tests in a stage: `count` in a row had this outcome."""

    stage: str
    sm: int | None
    model: str | None
    outcome: str
    count: int
    message: str


@dataclass(frozen=True, kw_only=True)
class Progress:
    key: str
    # As YYYY-MM-DD.
    first_seen: str
    passes: int
    ready: bool
    unprobed: tuple[str, ...]
    standings: tuple[Standing, ...]

    def age_days(self, today: date) -> int:
        return max(0, (today - date.fromisoformat(self.first_seen)).days)


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    version: int = SNAPSHOT_VERSION
    repository: str
    branch: str
    commit: str
    # The passes in a row that make a waiver ready to lift.
    needed: int
    waivers: tuple[Progress, ...]


def waiver_key(waiver: Waiver) -> str:
    """Name what a waiver covers, and where. A new marker, reason, owner or date leaves its history alone."""
    subject = [waiver.entry, (waiver.scope or "").lower(), waiver.sms, (waiver.model or "").lower()]
    return _digest(subject)


def snapshot_path(folder: Path, repository: str, branch: str) -> Path:
    return folder / f"{_digest([repository, branch])}.json"


def write_snapshot(folder: Path, snapshot: Snapshot) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(snapshot_path(folder, snapshot.repository, snapshot.branch), to_json(snapshot))


def read_snapshot(path: Path) -> Snapshot:
    """Raise OSError or ValueError for anything but a sound snapshot of this version."""
    if path.stat().st_size > MAX_SNAPSHOT_BYTES:
        raise ValueError(f"it is larger than {MAX_SNAPSHOT_BYTES // 2**20} MiB")
    try:
        plain = json.loads(path.read_bytes())
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    version = plain.get("version") if isinstance(plain, dict) else None
    if version != SNAPSHOT_VERSION:
        raise ValueError(f"its version is {version!r:.40}, and this stagebot reads {SNAPSHOT_VERSION}")
    snapshot = from_plain(Snapshot, plain, storable=True)
    for progress in snapshot.waivers:
        date.fromisoformat(progress.first_seen)
    return snapshot


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
