"""What the service has learned of the waivers: their age, their probes, and which are ready to lift."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from bot.cli.common.describing import sm_name
from bot.cli.common.repository import tell
from bot.home import WAIVER_SNAPSHOTS, home
from bot.replies.markup import count
from pipelines.catalog.model import Waiver

# Imported where it is used, so that a machine without a service pays nothing for it at start-up.
if TYPE_CHECKING:
    from bot.waiver_snapshots import Progress, Snapshot


class WaiverHistory:
    """Says nothing where the home holds no snapshot that knows one of the waivers."""

    def __init__(self, root: Path, waivers: Sequence[Waiver], today: date) -> None:
        self._today = today
        self._needed = 0
        self._progress: dict[Waiver, Progress] = {}
        if not (paths := sorted((home() / WAIVER_SNAPSHOTS).glob("*.json"))):
            return
        from bot.waiver_snapshots import waiver_key

        keys = {waiver: waiver_key(waiver) for waiver in waivers}
        if snapshot := _closest(_readable(paths), set(keys.values()), root):
            tell(
                f"ages and probes are from {snapshot.repository}, {snapshot.branch} at {snapshot.commit[:7]}"
            )
            known = {progress.key: progress for progress in snapshot.waivers}
            self._needed = snapshot.needed
            self._progress = {waiver: known[key] for waiver, key in keys.items() if key in known}

    def words(self, waiver: Waiver) -> str:
        """Give what follows the waiver on its line."""
        if (progress := self._progress.get(waiver)) is None:
            return ""
        facts = [f"{count(progress.age_days(self._today), 'day')} old"]
        if progress.ready:
            facts.append("ready to lift")
        elif progress.passes and self._needed:
            facts.append(f"passed {progress.passes} of {self._needed} probes")
        if progress.ready and progress.unprobed:
            facts.append(f"not probed in {', '.join(progress.unprobed)}")
        return f"  [{'; '.join(facts)}]"

    def explanation(self, waiver: Waiver) -> list[str]:
        """Give a line for the latest probes of each model in each stage."""
        progress = self._progress.get(waiver)
        lines = []
        for one in progress.standings if progress else ():
            place = f"{one.stage} ({', '.join(filter(None, [sm_name(one.sm), one.model]))})"
            # The message is a test's output, which must not steer the terminal.
            message = "".join(character if character.isprintable() else " " for character in one.message)
            lines.append(f"probed in {place}: {one.outcome}, {one.count} in a row: {message}".rstrip(": "))
        return lines

    def json(self, waiver: Waiver) -> dict[str, object]:
        progress = self._progress.get(waiver)
        return {
            "first_seen": progress and progress.first_seen,
            "age_days": progress and progress.age_days(self._today),
            "passes": progress and progress.passes,
            "ready_to_lift": bool(progress and progress.ready),
            "unprobed": progress.unprobed if progress else [],
            "probes": list(map(asdict, progress.standings)) if progress else [],
        }


def _readable(paths: Sequence[Path]) -> list[Snapshot]:
    from bot.waiver_snapshots import read_snapshot

    snapshots = []
    for path in paths:
        try:
            snapshots.append(read_snapshot(path))
        except (OSError, ValueError) as error:
            tell(f"{path}: warning: this history of waivers is left out: {error}")
    return snapshots


def _closest(snapshots: Sequence[Snapshot], keys: set[str], root: Path) -> Snapshot | None:
    """Choose by the checkout's remotes, then its branch, then by how little the waivers differ."""
    related = [snapshot for snapshot in snapshots if any(one.key in keys for one in snapshot.waivers)]
    if len(related) < 2:
        return related[0] if related else None
    remotes, branch = _whereabouts(root)

    def closeness(snapshot: Snapshot) -> tuple[bool, bool, int, bool]:
        ours = any(url.endswith(f"/{snapshot.repository}") for url in remotes)
        differing = len(keys ^ {one.key for one in snapshot.waivers})
        return ours, snapshot.branch == branch, -differing, snapshot.branch in ("main", "master")

    return max(related, key=closeness)


def _whereabouts(root: Path) -> tuple[list[str], str | None]:
    """Give the checkout's remotes, each spelled to end in `/owner/name`, and its branch."""
    if not (root / ".git").exists():
        return [], None
    from pipelines.git import Git

    git = Git(root)
    settings = (git.ask("config", "--get-regexp", r"^remote\..*\.url$") or "").lower().splitlines()
    remotes = [setting.replace(":", "/").rstrip("/").removesuffix(".git") for setting in settings]
    return remotes, git.ask("branch", "--show-current")
