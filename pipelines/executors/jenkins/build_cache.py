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
        self._newest: int | None = None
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
                self._read(floor=0 if self._newest is None else oldest or self._newest + 1)
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                raise ExecutorError(f"Jenkins's response does not describe a job: {error!r}") from error
            except JenkinsError as error:
                if error.status != 404:
                    raise
                name = "/".join(self._client.names)
                raise ExecutorError(f"Jenkins has no job {name}; run `stagebot jenkins install`") from error

    def _list(self, floor: int) -> tuple[dict[str, Any], list[Build]]:
        """List the builds down to number `floor` in one request, since pages shift as builds start."""
        depth = None if floor == 0 else (self._newest or 0) - floor + 1 + _NEWEST // 2
        while True:
            depth = depth and max(depth, _NEWEST)
            field = "builds" if depth == _NEWEST else "allBuilds"
            span = f"{{0,{depth}}}" if depth else ""
            tree = f"url,nextBuildNumber,firstBuild[number],{DECLARED_TREE},{field}[{_BUILD_TREE}]{span}"
            job = self._client.read(self._client.job, tree)
            rows = job[field]
            if depth and job["nextBuildNumber"] <= (self._newest or 0):
                # The Jenkins job was recreated, so its build numbers have restarted.
                self._builds, self._unidentified, self._newest, depth = {}, set(), 0, None
            elif depth is None or len(rows) < depth or rows[-1]["number"] <= floor:
                return job, [_build(row) for row in rows]
            else:
                depth = rows[0]["number"] - floor + 1 + _NEWEST

    def _read(self, *, floor: int) -> None:
        """Read the queue, and the builds from number `floor` on, into the cache."""
        began = time.monotonic()
        # Read the queue first, so that a job that starts between the two requests is not missed.
        queue = self._client.read("queue/", f"items[id,task[url],{IDENTITY_TREE}]")
        job, newest_first = self._list(floor)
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
        self._newest = max([self._newest or 0, *listed])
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
