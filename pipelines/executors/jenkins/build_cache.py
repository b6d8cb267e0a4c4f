"""What Jenkins holds, learnt in two requests however many builds there are."""

import math
import time
from dataclasses import dataclass
from typing import Any

from pipelines.executors.base import ExecutorError
from pipelines.executors.jenkins.client import Client, JenkinsError
from pipelines.executors.jenkins.definition import COMMIT, DECLARED_TREE, JOB, declared_names
from pipelines.executors.jenkins.pace import Pace

# The other parameters are large.
IDENTITY_TREE = "actions[parameters[name,value]{0,2}]"
_STATE_TREE = "number,building,inProgress,result,description"
_BUILD_TREE = f"{_STATE_TREE},{IDENTITY_TREE}"
# `builds` holds this many, and costs Jenkins less than `allBuilds`.
_NEWEST = 100
# After a pause of this long, another replica may have been at work.
_PAUSE_SECONDS = 5
# Nobody asks after the lost queue items of another stagebot.
_FORGET_SECONDS = 3600
# A slow Jenkins spends at most a fifth of its time on our listings.
_REST_PER_LOOK_TIME = 4


@dataclass(frozen=True, kw_only=True, slots=True)
class Build:
    number: int
    job: str
    commit: str
    # A result can be set long before the end.
    finished: bool
    result: str | None
    # From the description, which the Jenkinsfile writes: where it runs, and what went wrong.
    agent: str
    problem: str

    @property
    def unidentified(self) -> bool:
        """Jenkins lists a new build a moment before it gives it its parameters."""
        return not (self.job or self.commit or self.finished)


@dataclass(kw_only=True)
class Expected:
    """A job that was triggered or seen in the queue, and has no build yet."""

    commit: str
    # Its queue item; None when the answer to the trigger was lost.
    item: int | None
    since: float
    # How long it must be missing before it counts as gone.
    patience: float
    missed_at: float | None = None
    cancelled: bool = False


class BuildCache:
    """Only `build` may be called while another thread is in any method."""

    def __init__(self, client: Client, pace: Pace):
        self._client = client
        self._pace = pace
        self._builds: dict[str, Build] = {}
        # Twins and strangers' builds too.
        self._numbered: dict[int, Build] = {}
        self._newest: int | None = None
        self._failure: ExecutorError | None = None
        self._next_try = self._next_update = self._resumed_at = -math.inf
        self.expected: dict[str, Expected] = {}
        # The numbers of running builds whose job has an earlier one that is running too.
        self.twins: set[int] = set()
        self.declared: list[str] = []
        # When the last look that worked began.
        self.looked_at = -math.inf
        # Whether someone else may have triggered builds just before the looks resumed.
        self.contested = True

    def build(self, job: str) -> Build | None:
        """Give the job's first build."""
        return self._builds.get(job)

    def knows(self, job: str) -> bool:
        return job in self._builds or job in self.expected

    def expect(self, job: str, commit: str, *, item: int | None, patience: float) -> None:
        self.expected[job] = Expected(commit=commit, item=item, since=time.monotonic(), patience=patience)

    def gone(self, job: str) -> bool:
        """Say whether an expected job is certainly neither in the queue nor among the builds."""
        expected = self.expected[job]
        return expected.missed_at is not None and self.looked_at >= expected.missed_at + expected.patience

    def update(self) -> bool:
        """Look at the queue and all unfinished builds if that is due, and say whether it was."""
        began = time.monotonic()
        if began < self._next_update:
            return False
        running = (build.number for build in self._builds.values() if not build.finished)
        unidentified = (build.number for build in self._numbered.values() if build.unidentified)
        self._look(min([*running, *unidentified, *self.twins], default=None))
        ended = time.monotonic()
        rest = min(_REST_PER_LOOK_TIME * (ended - began), 10 * self._pace.look)
        self._next_update = ended + max(self._pace.look, rest)
        return True

    def catch_up(self, *, age: float) -> None:
        """Look at the queue and the new builds, unless the last look is younger than `age`."""
        if time.monotonic() >= self.looked_at + age:
            self._look(None)

    def settle(self) -> None:
        """Make sure that a job that is not known is not just on its way from the queue to its build."""
        self.catch_up(age=self._pace.look)
        if self.looked_at < self._resumed_at + self._pace.settle:
            time.sleep(max(0, self._resumed_at + self._pace.settle - time.monotonic()))
            self.catch_up(age=0)

    def _look(self, oldest: int | None) -> None:
        began = time.monotonic()
        if self._failure and began < self._next_try:
            raise ExecutorError(str(self._failure))
        try:
            # In this order, since that is the way that a job moves.
            queue = self._client.read("queue/", f"items[id,task[url],{IDENTITY_TREE}]")
            floor = 0 if self._newest is None else oldest or self._newest + 1
            self._absorb(queue, *self._list(floor), floor=floor, began=began)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            self._failure = ExecutorError(f"Jenkins's listing is not that of a job: {error!r}")
        except JenkinsError as error:
            missing = f"Jenkins has no job {'/'.join(self._client.names)}; run `stagebot jenkins install`"
            self._failure = ExecutorError(missing) if error.status == 404 else error
        else:
            self._failure = None
            return
        self._next_try = time.monotonic() + self._pace.look
        raise self._failure

    def _list(self, floor: int) -> tuple[dict[str, Any], list[Build]]:
        """List the builds down to number `floor`. It is one answer: pages shift as builds start."""
        depth = None if floor == 0 else (self._newest or 0) - floor + 1 + _NEWEST // 2
        if depth and depth > _NEWEST and (brief := self._list_briefly(floor, depth + _NEWEST // 2)):
            return brief
        while True:
            depth = depth and max(depth, _NEWEST)
            field = "builds" if depth == _NEWEST else "allBuilds"
            span = f"{{0,{depth}}}" if depth else ""
            job = self._read_job(f"{field}[{_BUILD_TREE}]{span}")
            rows = job[field]
            if depth and job["nextBuildNumber"] <= (self._newest or 0):
                # The job was made anew, and its numbers have started again.
                self._builds, self._numbered, self._newest, depth = {}, {}, 0, None
            elif depth is None or len(rows) < depth or rows[-1]["number"] <= floor:
                return job, [_build(row, *identity(row)) for row in rows]
            else:
                depth = rows[0]["number"] - floor + 1 + _NEWEST

    def _list_briefly(self, floor: int, depth: int) -> tuple[dict[str, Any], list[Build]] | None:
        """Ask only the newest builds for their parameters, which are most of a listing and never change.

        Give None unless the older ones are certainly those that have been seen before.
        """
        job = self._read_job(f"builds[{_BUILD_TREE}],allBuilds[{_STATE_TREE}]{{0,{depth}}}")
        builds, rows = [_build(row, *identity(row)) for row in job["builds"]], job["allBuilds"]
        # Not if the job was made anew, or so many have started that the two lists do not meet.
        seam = self._numbered.get(builds[-1].number) if builds else None
        if seam is None or seam.job != builds[-1].job or (len(rows) == depth and rows[-1]["number"] > floor):
            return None
        for row in rows:
            if floor <= row["number"] < seam.number:
                if (known := self._numbered.get(row["number"])) is None or known.unidentified:
                    return None
                builds.append(_build(row, known.job, known.commit))
        return job, builds

    def _read_job(self, builds: str) -> dict[str, Any]:
        tree = f"url,nextBuildNumber,firstBuild[number],{DECLARED_TREE},{builds}"
        return self._client.read(self._client.job, tree)

    def _absorb(
        self,
        queue: dict[str, Any],
        job: dict[str, Any],
        newest_first: list[Build],
        *,
        floor: int,
        began: float,
    ) -> None:
        listed = {build.number: build for build in reversed(newest_first)}
        queued = {
            name: (item["id"], commit)
            for item in reversed(queue["items"])
            for name, commit in [identity(item)]
            if name and item["task"].get("url") == job["url"]
        }
        now = time.monotonic()
        if began > self.looked_at + _PAUSE_SECONDS:
            names = [*queued, *(build.job for build in listed.values() if build.job)]
            self.contested = self._newest is None or not all(map(self.knows, names))
            self._resumed_at = now

        first = (job.get("firstBuild") or {}).get("number", 0)
        # Other threads read the builds, so these are replaced in one step. What is left out was deleted.
        builds = {name: build for name, build in self._builds.items() if first <= build.number < floor}
        self.twins = {number for number in self.twins if number < floor}
        for build in listed.values():
            earliest = builds.get(build.job)
            if build.job and (earliest is None or earliest.number >= build.number):
                builds[build.job] = build
            elif earliest and not earliest.finished and not build.finished:
                self.twins.add(build.number)
        self._builds = builds
        self._numbered = {n: build for n, build in self._numbered.items() if first <= n < floor} | listed
        self._newest = max([self._newest or 0, *listed])
        self.declared = declared_names(job)

        for name, (item, commit) in queued.items():
            since = self.expected[name].since if name in self.expected else now
            self.expected[name] = Expected(commit=commit, item=item, since=since, patience=self._pace.settle)
        for name, expected in list(self.expected.items()):
            if name in builds or now > (expected.missed_at or now) + _FORGET_SECONDS:
                del self.expected[name]
            elif name not in queued and expected.missed_at is None:
                expected.missed_at = now
        self.looked_at = began


def identity(row: dict[str, Any]) -> tuple[str, str]:
    """Give the job and the commit of a build or a queue item; blanks if it is not ours."""
    values = {
        parameter.get("name"): parameter.get("value")
        for action in row.get("actions") or ()
        for parameter in (action or {}).get("parameters", ())
    }
    return str(values.get(JOB) or ""), str(values.get(COMMIT) or "")


def _build(row: dict[str, Any], job: str, commit: str) -> Build:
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
