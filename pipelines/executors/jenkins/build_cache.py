"""A cache of Jenkins's queue and builds. A refresh takes two requests, however many builds there are."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pipelines.executors.base import ExecutorError
from pipelines.executors.helpers import Backoff
from pipelines.executors.jenkins.http_client import JenkinsClient, JenkinsError
from pipelines.executors.jenkins.job_definition import COMMIT, DECLARED_TREE, JOB, declared_names
from pipelines.executors.jenkins.timings import Timings

# Ask only for the first two parameters, the job id and the commit. The others are large.
IDENTITY_TREE = "actions[parameters[name,value]{0,2}]"
_BUILD_TREE = f"number,building,inProgress,result,description,{IDENTITY_TREE}"
# The API's `builds` field lists the newest 100 builds, and is cheaper than `allBuilds`.
_NEWEST = 100
# Jenkins loads each old build from disk, with its large parameters, so the history is read in pages.
_HISTORY_PAGE = 200
# Pages overlap, since deleting a build moves all older ones up.
_OVERLAP = 10
# After 5 seconds without a refresh, another replica may have triggered builds.
_PAUSE_SECONDS = 5
# Pending jobs that nobody polls, such as another stagebot's, are dropped after an hour.
_FORGET_SECONDS = 3600


@dataclass(frozen=True, kw_only=True, slots=True)
class Build:
    number: int
    job: str
    commit: str
    # Not the same as having a result, which Jenkins can set long before the build ends.
    finished: bool
    result: str | None
    # The Jenkinsfile writes these two into the build's description.
    agent: str
    problem: str

    @property
    def unidentified(self) -> bool:
        """Jenkins lists a new build a moment before its parameters are set."""
        return not (self.job or self.commit or self.finished)


@dataclass(kw_only=True)
class PendingJob:
    """A job that was triggered or seen in the queue, and has no build yet."""

    commit: str
    # The id of its queue item; None if the response to the trigger was lost.
    item: int | None
    since: float
    # How many seconds it must be missing before it counts as lost.
    grace: float
    missed_at: float | None = None
    cancelled: bool = False


class BuildCache:
    """Not thread-safe, except for `build`, which any thread may call at any time."""

    def __init__(self, client: JenkinsClient, timings: Timings):
        self._client = client
        self._timings = timings
        self._builds: dict[str, Build] = {}
        # The numbers of the builds that were listed before they had parameters.
        self._unidentified: set[int] = set()
        self._newest = 0
        # Where the next page of the history starts, or None once all of it has been read.
        self._history_offset: int | None = 0
        self._oldest_read = math.inf
        self._backoff = Backoff(timings.poll_interval)
        self._next_update = self._resumed_at = -math.inf
        self.pending: dict[str, PendingJob] = {}
        # The numbers of running builds whose job has an earlier one that is running too.
        self.duplicates: set[int] = set()
        self.declared: list[str] = []
        # When the last successful refresh began.
        self.refreshed_at = -math.inf

    def build(self, job: str) -> Build | None:
        """Return the job's first build."""
        return self._builds.get(job)

    def contains(self, job: str) -> bool:
        return job in self._builds or job in self.pending

    def expect(self, job: str, commit: str, *, item: int | None, grace: float) -> None:
        self.pending[job] = PendingJob(commit=commit, item=item, since=time.monotonic(), grace=grace)

    def is_lost(self, job: str) -> bool:
        """Return whether a pending job is certainly neither in the queue nor among the builds."""
        pending = self.pending[job]
        return pending.missed_at is not None and self.refreshed_at >= pending.missed_at + pending.grace

    def update(self) -> bool:
        """Refresh the queue and all unfinished builds if that is due. Return whether it was."""
        if time.monotonic() < self._next_update:
            return False
        running = (build.number for build in self._builds.values() if not build.finished)
        self._refresh(min([*running, *self._unidentified, *self.duplicates], default=None))
        self._next_update = time.monotonic() + self._timings.poll_interval
        return True

    def refresh(self, *, age: float) -> None:
        """Refresh the queue and the new builds, unless the cache is less than `age` seconds old."""
        if time.monotonic() >= self.refreshed_at + age:
            self._refresh(None)

    def settle(self, jobs: Iterable[str]) -> None:
        """If any of `jobs` is unknown, give it time to show up: it may be between the queue and its build."""
        if all(map(self.contains, jobs)):
            return
        self.refresh(age=self._timings.poll_interval)
        if self.refreshed_at < self._resumed_at + self._timings.settle:
            time.sleep(max(0, self._resumed_at + self._timings.settle - time.monotonic()))
            self.refresh(age=0)

    def _refresh(self, oldest: int | None) -> None:
        with self._backoff.attempt():
            try:
                self._read_history()
                if not self._read(floor=oldest or self._newest + 1):
                    # The Jenkins job was recreated, so its build numbers have restarted.
                    self._forget_builds()
                    self._read_history()
                    if not self._read(floor=self._newest + 1):
                        raise ExecutorError("the Jenkins job's next build number is one that it has used")
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                raise ExecutorError(f"Jenkins's response does not describe a job: {error!r}") from error
            except JenkinsError as error:
                if error.status != 404:
                    raise
                name = "/".join(self._client.names)
                raise ExecutorError(f"Jenkins has no job {name}; run `stagebot jenkins install`") from error

    def _forget_builds(self) -> None:
        self._builds, self._unidentified, self.duplicates = {}, set(), set()
        self._newest, self._history_offset, self._oldest_read = 0, 0, math.inf

    def _read_history(self) -> None:
        """Read all builds once, newest first. After a failure, the next call goes on from the same page."""
        while (start := self._history_offset) is not None:
            tree = f"allBuilds[{_BUILD_TREE}]{{{start},{start + _HISTORY_PAGE}}}"
            page = [_build(row) for row in self._client.read(self._client.job, tree)["allBuilds"]]
            if start and (not page or page[0].number < self._oldest_read):
                # So many builds were deleted that this page may have skipped some.
                self._history_offset = max(0, start - _HISTORY_PAGE + _OVERLAP)
                continue
            for build in page:
                self._add_older(build)
            self._history_offset = start + _HISTORY_PAGE - _OVERLAP if len(page) == _HISTORY_PAGE else None

    def _add_older(self, build: Build) -> None:
        if build.number >= self._oldest_read:
            return
        self._newest, self._oldest_read = max(self._newest, build.number), build.number
        if build.unidentified:
            self._unidentified.add(build.number)
        elif build.job:
            later = self._builds.get(build.job)
            if later and not later.finished and not build.finished:
                self.duplicates.add(later.number)
            self._builds[build.job] = build

    def _list(self, floor: int) -> tuple[dict[str, Any], list[Build]]:
        """List the builds down to number `floor` in one request, since pages shift as builds start."""
        depth = max(self._newest - floor + 1 + _NEWEST // 2, _NEWEST)
        while True:
            field = "builds" if depth == _NEWEST else "allBuilds"
            tree = (
                f"url,nextBuildNumber,firstBuild[number],{DECLARED_TREE},{field}[{_BUILD_TREE}]{{0,{depth}}}"
            )
            job = self._client.read(self._client.job, tree)
            rows = job[field]
            if len(rows) < depth or rows[-1]["number"] <= floor:
                return job, [_build(row) for row in rows]
            depth = rows[0]["number"] - floor + 1 + _NEWEST

    def _read(self, *, floor: int) -> bool:
        """Read the queue, and the builds from number `floor` on. Return False if the job was recreated."""
        began = time.monotonic()
        # Read the queue first, so that a job that starts between the two requests is not missed.
        queue = self._client.read("queue/", f"items[id,task[url],{IDENTITY_TREE}]")
        job, newest_first = self._list(floor)
        if job["nextBuildNumber"] <= self._newest:
            return False
        listed = {build.number: build for build in reversed(newest_first)}
        queued = {
            name: (item["id"], commit)
            for item in reversed(queue["items"])
            for name, commit in [identity(item)]
            if name and item["task"].get("url") == job["url"]
        }
        now = time.monotonic()
        if began > self.refreshed_at + _PAUSE_SECONDS:
            self._resumed_at = now

        first = (job.get("firstBuild") or {}).get("number", 0)
        # Other threads read `_builds`, so it is replaced in one step. Unlisted builds have been deleted.
        builds = {name: build for name, build in self._builds.items() if first <= build.number < floor}
        self.duplicates = {number for number in self.duplicates if number < floor}
        for build in listed.values():
            earliest = builds.get(build.job)
            if build.job and (earliest is None or earliest.number >= build.number):
                builds[build.job] = build
            elif earliest and not earliest.finished and not build.finished:
                self.duplicates.add(build.number)
        self._builds = builds
        # A refresh of only the new builds does not list the older ones.
        unlisted = {number for number in self._unidentified - listed.keys() if first <= number < floor}
        self._unidentified = unlisted | {number for number, build in listed.items() if build.unidentified}
        self._newest = max([self._newest, *listed])
        self.declared = declared_names(job)

        for name, (item, commit) in queued.items():
            since = self.pending[name].since if name in self.pending else now
            self.pending[name] = PendingJob(commit=commit, item=item, since=since, grace=self._timings.settle)
        for name, pending in list(self.pending.items()):
            if name in builds or now > (pending.missed_at or now) + _FORGET_SECONDS:
                del self.pending[name]
            elif name not in queued and pending.missed_at is None:
                pending.missed_at = now
        self.refreshed_at = began
        return True


def identity(row: dict[str, Any]) -> tuple[str, str]:
    """Return the job id and commit of a build or queue item; empty strings if it is not stagebot's."""
    values = {
        parameter.get("name"): parameter.get("value")
        for action in row.get("actions") or ()
        for parameter in (action or {}).get("parameters", ())
    }
    return str(values.get(JOB) or ""), str(values.get(COMMIT) or "")


def _build(row: dict[str, Any]) -> Build:
    job, commit = identity(row)
    notes = dict(line.partition(": ")[::2] for line in (row.get("description") or "")[:1000].splitlines())
    return Build(
        number=int(row["number"]),
        job=job,
        commit=commit,
        # A build that has only just been made is not building yet, and has no result either.
        finished=not row["building"] and not row.get("inProgress") and row["result"] is not None,
        result=row["result"],
        agent=notes.get("Agent", ""),
        problem=notes.get("Problem", ""),
    )
