"""The Jenkins executor. A job's id is a parameter of its build, so Jenkins holds all state that matters."""

import hashlib
import re
import threading
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import quote

from pipelines.catalog.model import Stage
from pipelines.executors.base import ExecutorError, PolledState, StageSupport
from pipelines.executors.jenkins.build_cache import IDENTITY_TREE, BuildCache, identity
from pipelines.executors.jenkins.bundle import Bundler, UnsendableError, platform_problem
from pipelines.executors.jenkins.client import Client, JenkinsError
from pipelines.executors.jenkins.definition import PARAMETERS
from pipelines.executors.jenkins.downloads import Downloads
from pipelines.executors.jenkins.labels import avoiding
from pipelines.executors.jenkins.outputs import Outputs
from pipelines.executors.jenkins.pace import Pace
from pipelines.executors.jenkins.stops import Stops
from pipelines.executors.jobs import as_executor_error
from pipelines.worker.error_lines import describe_seconds
from pipelines.worker.protocol.model import STOPPED, JobReport, JobSpec

# A proxy can change the rest of the address.
_ITEM = re.compile(r"/queue/item/(\d+)/?$")
_ITEMS_PER_LOOK = 20
# A flood of new jobs must leave the dispatcher time to poll and cancel.
_TRIGGERS_PER_BURST = 40


class JenkinsExecutor:
    """Runs each job as one build of the Pipeline job that `stagebot jenkins install` makes.

    `token` is an API token or a password; `credential` is the id of the Jenkins credential that clones the
    repository. Construction sends no request, and raises ValueError for a wrong address or name.
    """

    def __init__(
        self,
        home: Path,
        *,
        url: str,
        user: str,
        token: str,
        job: str = "stagebot",
        credential: str | None = None,
        queue_seconds: float = 3600,
        pace: Pace | None = None,
    ):
        self._pace = pace or Pace()
        self._queue_seconds = queue_seconds
        self._client = Client(url=url, user=user, token=token, job=job)
        self._bundler = Bundler(credential=credential, queue_seconds=queue_seconds)
        self._view = BuildCache(self._client, self._pace)
        self._stops = Stops(self._client, self._pace)
        self._outputs = Outputs(home.resolve(), self._client, self._pace)
        self._downloads = Downloads(self._client, self._outputs, self._pace)
        self._stopping: set[str] = set()
        # The triggers since the last pause in them, and when the latest was answered.
        self._burst, self._triggered_at = 0, 0.0
        # `fetch_log` may change the view, which must hold still while a decision rests on it.
        self._lock = threading.Lock()

    def support(self, stage: Stage) -> StageSupport:
        platform = stage.platform
        if stage.nodes > 1:
            return StageSupport(obstacle=f"it needs {stage.nodes} nodes, and a Jenkins build has one")
        if stage.real_gpus and not platform.label:
            return StageSupport(
                obstacle=f"the platform {platform.name} has no `label` to choose its agents by"
            )
        if problem := platform_problem(platform.label, platform.image):
            return StageSupport(obstacle=problem)
        facts = ("jenkins", platform.label, platform.image, platform.environment, stage.python)
        return StageSupport(environment=hashlib.sha256(repr(facts).encode()).hexdigest())

    def submit(self, spec: JobSpec) -> bool:
        view = self._view
        if view.build(spec.id) or self._outputs.ended(spec.id):
            return True
        if time.monotonic() >= self._triggered_at + self._pace.look / 4:
            self._burst = 0
        if self._burst >= _TRIGGERS_PER_BURST:
            return False
        with self._lock, as_executor_error(f"start job {spec.id}"):
            view.catch_up(age=0 if self._in_doubt(spec.id) else self._pace.look)
            if view.contested and not view.knows(spec.id):
                view.settle()
            if self._in_doubt(spec.id):
                if not view.gone(spec.id):
                    return False
                del view.expected[spec.id]
            if not view.knows(spec.id):
                try:
                    self._trigger(spec)
                    self._burst, self._triggered_at = self._burst + 1, time.monotonic()
                except UnsendableError as error:
                    self._outputs.end(JobReport(job=spec.id, commit=spec.commit, error=str(error)))
        return True

    def poll(self, jobs: Collection[str]) -> Mapping[str, PolledState]:
        view = self._view
        with self._lock, as_executor_error("look at the jobs"):
            live = [job for job in jobs if self._under_way(job) or not self._outputs.ended(job)]
            if live and view.update():
                self._trace_items(live)
                for number in sorted(view.twins):
                    self._stops.stop_build(number)
            if not all(map(view.knows, live)):
                view.settle()
            self._downloads.advance(build for job in live if (build := view.build(job)) and build.finished)
            states: dict[str, PolledState] = dict.fromkeys(jobs, "ended")
            states.update((job, self._state(job)) for job in live)
        self._stopping -= {job for job in self._stopping if states.get(job) in ("ended", "unknown")}
        return states

    def cancel(self, job: str) -> None:
        with self._lock, as_executor_error(f"stop job {job}"):
            if job not in self._stopping:
                if self._outputs.ended(job):
                    return
                if not self._view.knows(job):
                    self._view.settle()
                if not self._view.knows(job):
                    return
                self._outputs.note_cancelled(job)
                self._stopping.add(job)
            self._stop(job)

    def output(self, job: str) -> Path:
        return self._outputs.folder(job)

    def fetch_log(self, job: str) -> None:
        """Until the job has ended, its log is the build's console."""
        with as_executor_error(f"fetch the log of job {job}"):
            if self._outputs.ended(job):
                return
            if not self._view.build(job):
                with self._lock:
                    self._view.catch_up(age=self._pace.look)
            if build := self._view.build(job):
                self._outputs.follow_console(job, build.number)

    def sweep(self) -> None:
        """Agents remove their own workspaces, and Jenkins its old builds."""

    def _in_doubt(self, job: str) -> bool:
        expected = self._view.expected.get(job)
        return expected is not None and expected.item is None

    def _under_way(self, job: str) -> bool:
        build = self._view.build(job)
        return not build.finished if build else job in self._view.expected

    def _trigger(self, spec: JobSpec) -> None:
        if problem := platform_problem(spec.label, spec.image):
            raise UnsendableError(problem)
        # Jenkins would drop an undeclared parameter without a word.
        if self._view.declared != list(PARAMETERS):
            raise ExecutorError("the Jenkins job has other parameters; run `stagebot jenkins install`")
        # The worker reports a need whose build Jenkins has discarded.
        needs = {job: build.number for job in spec.needs if (build := self._view.build(job))}
        form = self._bundler.parameters(spec, label=self._label(spec), needs=needs)
        path = f"{self._client.job}buildWithParameters"
        try:
            # 303 names an identical item that is already queued.
            location = self._client.post(path, {"delay": "0sec"}, form=form, expect=(201, 303))
        except JenkinsError as error:
            if error.status is None or error.status >= 500:
                patience = self._pace.late_trigger if error.late else self._pace.settle
                self._view.expect(spec.id, spec.commit, item=None, patience=patience)
            raise
        item = _ITEM.search(location)
        self._view.expect(
            spec.id, spec.commit, item=int(item[1]) if item else None, patience=self._pace.settle
        )
        if not item:
            raise ExecutorError(f"Jenkins named no queue item for job {spec.id}")

    def _label(self, spec: JobSpec) -> str:
        """Stay off the excluded nodes, and off those to avoid if the platform has any other."""
        label = avoiding(spec.label or "", spec.excluded_nodes)
        if not spec.avoid_nodes or not (narrowed := avoiding(label, spec.avoid_nodes)):
            return label
        path = f"label/{quote(narrowed, safe='')}/"
        others = self._client.read(path, "nodes[nodeName],clouds[name]")
        # The controller, whose name is empty, takes no jobs.
        agents = [node for node in others.get("nodes", ()) if node.get("nodeName")]
        return narrowed if agents or others.get("clouds") else label

    def _trace_items(self, jobs: Collection[str]) -> None:
        """Ask after a few of the items that have left the queue without a build."""
        missing = [
            (job, expected)
            for job in jobs
            if (expected := self._view.expected.get(job)) and expected.item and self._view.gone(job)
        ]
        for job, expected in missing[:_ITEMS_PER_LOOK]:
            try:
                item = self._client.read(f"queue/item/{expected.item}/", f"cancelled,{IDENTITY_TREE}")
            except JenkinsError as error:
                if error.status != 404:
                    return
                item = {}
            if identity(item)[0] != job:
                # Jenkins forgets an item five minutes after it left, or on a restart. The build may have
                # appeared since the last look, so the job must be missed anew.
                expected.item = expected.missed_at = None
            elif item.get("cancelled"):
                expected.cancelled = True
            else:
                expected.missed_at = None

    def _state(self, job: str) -> PolledState:
        if job in self._stopping:
            self._stop(job)
        if build := self._view.build(job):
            if build.finished:
                return "ended" if self._outputs.ended(job) else "running"
            return "running" if build.agent else "queued"
        expected = self._view.expected.get(job)
        if expected is None:
            return "unknown"
        overdue = time.monotonic() > expected.since + self._queue_seconds
        if not expected.cancelled and not (expected.item is None and self._view.gone(job)):
            if overdue:
                self._stop(job)
            return "queued"
        stopped = self._outputs.cancelled(job)
        if expected.cancelled or stopped:
            late = f"Jenkins did not start the build within {describe_seconds(self._queue_seconds)}"
            error = STOPPED if stopped else late if overdue else "the build was cancelled in Jenkins's queue"
            self._outputs.end(
                JobReport(job=job, commit=expected.commit, error=error, infrastructure=not stopped)
            )
        del self._view.expected[job]
        return "ended" if expected.cancelled or stopped else "unknown"

    def _stop(self, job: str) -> None:
        if build := self._view.build(job):
            if not build.finished:
                self._stops.stop_build(build.number)
        elif (expected := self._view.expected.get(job)) and expected.item and expected.missed_at is None:
            self._stops.cancel_item(expected.item)
