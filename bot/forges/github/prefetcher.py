"""Fetches a commit's submodules and LFS files into the mirror, so that its jobs need no credential."""

import contextlib
import math
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from pathlib import Path

from bot.forges.base import ForgeError
from bot.forges.github.credentials import Credentials
from pipelines.executors.base import ExecutorError
from pipelines.executors.prefetch.credential_git import Login
from pipelines.executors.prefetch.private_content import PrivateContent, remove_unused
from pipelines.worker.protocol.spec_and_report import JobSpec

# Most commits have nothing to fetch, and waiting this long for that answer saves their jobs a round.
_WAIT_SECONDS = 0.1
# After this long the mirror is checked again, since it may have been rebuilt.
_REMEMBER_SECONDS = 600
_DAY = 24 * 3600
_UNUSED_SECONDS = 14 * _DAY


@dataclass
class _Fetch:
    result: Future[None] = field(default_factory=Future)
    # The jobs that wait for it.
    jobs: set[str] = field(default_factory=set)
    ended_at: float = math.inf

    @property
    def failed(self) -> bool:
        return self.result.done() and self.result.exception() is not None


class Prefetcher:
    """Each commit is fetched in a thread of its own, so that a large download holds up no other job."""

    def __init__(self, credentials: Credentials):
        self._credentials = credentials
        self._fetches: dict[tuple[str, str, str | None], _Fetch] = {}
        self._tidied_at: dict[str, float] = {}

    def is_ready(self, spec: JobSpec) -> bool:
        """Start the fetch that a job needs, and return whether it has ended. Call it from one thread.

        Raise JobError if the fetch failed, or ExecutorError if GitHub gave no token.
        """
        now, key = time.monotonic(), (spec.local_repository, spec.commit, spec.trusted_commit)
        self._fetches = {k: one for k, one in self._fetches.items() if now < one.ended_at + _REMEMBER_SECONDS}
        fetch = self._fetches.get(key)
        # A failure counts once for each job that waited for it. Any other call tries again.
        if fetch is None or (fetch.failed and spec.id not in fetch.jobs):
            fetch = self._fetches[key] = _Fetch()
            # A daemon, so that a large download does not delay the service's exit.
            threading.Thread(target=self._fetch, args=(spec, fetch), daemon=True).start()
            wait([fetch.result], _WAIT_SECONDS)
        if not fetch.result.done():
            fetch.jobs.add(spec.id)
            return False
        fetch.jobs.discard(spec.id)
        fetch.result.result()
        return True

    def _fetch(self, spec: JobSpec, fetch: _Fetch) -> None:
        mirror = Path(spec.local_repository)
        try:
            content = PrivateContent(
                mirror, spec.clone_url, trusted_commit=spec.trusted_commit, login_for=self._login
            )
            content.fetch(spec.commit)
        except Exception as error:
            fetch.result.set_exception(error)
        else:
            fetch.result.set_result(None)
        fetch.ended_at = time.monotonic()
        if time.monotonic() > self._tidied_at.get(spec.local_repository, -math.inf) + _DAY:
            self._tidied_at[spec.local_repository] = time.monotonic()
            # What cannot be removed now is tried again the next day.
            with contextlib.suppress(OSError):
                remove_unused(mirror, seconds=_UNUSED_SECONDS)

    def _login(self, url: str) -> Login | None:
        """An App's token opens one repository only, so each gets its own."""
        if not url.startswith(("https://", "http://")):
            return None
        name = "/".join(url.removesuffix(".git").lower().split("/")[-2:])
        try:
            return Login("x-access-token", self._credentials.token_for(name).value)
        except ForgeError as error:
            # The App is not installed there, but the repository may be public.
            if error.status == 404:
                return None
            raise ExecutorError(f"GitHub gave no token for {name}: {error}") from error
