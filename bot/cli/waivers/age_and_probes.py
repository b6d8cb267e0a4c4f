"""Each waiver's age and probe results, read from the service's database if there is one."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from sqlalchemy.exc import DBAPIError, SQLAlchemyError
from sqlalchemy.orm import Session

from bot.cli.common.output import print_note, sm_name
from bot.redaction import redacted
from bot.replies.markup import count, one_line
from bot.settings import load_settings
from bot.store.connection import parse_url, sqlite_file
from bot.store.database import SCHEMA_VERSION
from bot.store.models.changes import is_checkout
from bot.store.read_only import connect_read_only, schema_version
from bot.store.waivers import BranchWaivers, WaiverView, branch_waivers, waiver_key
from pipelines.catalog.model import Waiver
from pipelines.errors import InputError
from pipelines.git import Git
from pipelines.worker.printable import printable

_PROBE_FIELDS = ("stage", "sm", "model", "outcome", "count", "message")


class WaiverHistory:
    """The history of the branch that best matches the checkout. Empty if no branch has any of its waivers."""

    def __init__(self, root: Path, waivers: Sequence[Waiver], today: date) -> None:
        self._today = today
        self._views: dict[str, WaiverView] = {}
        try:
            settings = load_settings()
            self._passes_needed = settings.probe_passes
            branches = _read_branches(settings.database, passes_needed=settings.probe_passes)
        except (InputError, SQLAlchemyError, OSError, ValueError) as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error)
            print_note(
                f"warning: ages and probes cannot be read from the database: {one_line(redacted(cause))}"
            )
            return
        if branch := _best_match(branches, set(map(waiver_key, waivers)), root):
            print_note(
                f"ages and probes are from {branch.repository}, {branch.branch} at {branch.commit[:7]}"
            )
            self._views = {view.key: view for view in branch.waivers}

    def summary(self, waiver: Waiver) -> str:
        """Return the bracketed text that follows the waiver on its line."""
        if (view := self._views.get(waiver_key(waiver))) is None:
            return ""
        facts = [f"{count(self._age_days(view), 'day')} old"]
        if view.ready:
            facts.append("ready to lift")
        elif view.passes and self._passes_needed:
            facts.append(f"passed {view.passes} of {self._passes_needed} probes")
        if view.ready and view.unprobed:
            facts.append(f"not probed in {', '.join(view.unprobed)}")
        return f"  [{'; '.join(facts)}]"

    def probe_lines(self, waiver: Waiver) -> list[str]:
        """Return a line for the latest probes of each model in each stage."""
        view = self._views.get(waiver_key(waiver))
        lines = []
        for one in view.standings if view else ():
            place = f"{one.stage} ({', '.join(filter(None, [sm_name(one.sm), one.model]))})"
            # The message is a test's output, so it may hold escape sequences and line breaks.
            message = " ".join(printable(one.message).split())
            lines.append(f"probed in {place}: {one.outcome}, {one.count} in a row: {message}".rstrip(": "))
        return lines

    def json(self, waiver: Waiver) -> dict[str, object]:
        view = self._views.get(waiver_key(waiver))
        streaks = view.standings if view else ()
        return {
            "first_seen": view and view.first_seen_at.date().isoformat(),
            "age_days": view and self._age_days(view),
            "passes": view and view.passes,
            "ready_to_lift": bool(view and view.ready),
            "unprobed": view.unprobed if view else [],
            "probes": [{name: getattr(streak, name) for name in _PROBE_FIELDS} for streak in streaks],
        }

    def _age_days(self, view: WaiverView) -> int:
        return max(0, (self._today - view.first_seen_at.date()).days)


def _read_branches(database_url: str, *, passes_needed: int) -> list[BranchWaivers]:
    url = parse_url(database_url)
    if (file := sqlite_file(url)) and not file.exists():
        return []
    with connect_read_only(url) as connection, Session(connection) as session:
        if (version := schema_version(connection)) is None:
            return []
        # An older format needs no migration first: the waiver tables are the same in all of them.
        if version > SCHEMA_VERSION:
            raise InputError(f"it has format {version}, and this release reads up to {SCHEMA_VERSION}")
        branches = branch_waivers(session, needed=passes_needed)
    # A checkout's waivers are stored for the pages. They are never probed, and their age is only the clone's.
    return [branch for branch in branches if not is_checkout(branch.repository)]


def _best_match(branches: Sequence[BranchWaivers], keys: set[str], root: Path) -> BranchWaivers | None:
    """Prefer a repository among the checkout's remotes, then its branch, then the most similar waivers."""
    related = [branch for branch in branches if any(view.key in keys for view in branch.waivers)]
    if len(related) < 2:
        return related[0] if related else None
    remotes, checked_out = _remotes_and_branch(root)

    def rank(branch: BranchWaivers) -> tuple[bool, bool, int, bool]:
        is_remote = any(url.endswith(f"/{branch.repository}") for url in remotes)
        differing = len(keys ^ {view.key for view in branch.waivers})
        return is_remote, branch.branch == checked_out, -differing, branch.branch in ("main", "master")

    return max(related, key=rank)


def _remotes_and_branch(root: Path) -> tuple[list[str], str | None]:
    """Return the checkout's remote URLs, each normalized to end in `/owner/name`, and its branch."""
    if not (root / ".git").exists():
        return [], None
    git = Git(root)
    settings = (git.ask("config", "--get-regexp", r"^remote\..*\.url$") or "").lower().splitlines()
    remotes = [setting.replace(":", "/").rstrip("/").removesuffix(".git") for setting in settings]
    return remotes, git.ask("branch", "--show-current")
