"""The Jenkins executor. A job's id is a parameter of its build, so Jenkins holds all state that matters."""

import hashlib
import re
import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from pipelines.catalog.model import Stage
from pipelines.executors.base import ExecutorError, PolledState, StageSupport
from pipelines.executors.helpers import as_executor_error
from pipelines.executors.jenkins.build_cache import IDENTITY_TREE, BuildCache, identity
from pipelines.executors.jenkins.bundle import Bundler, UnsendableError, platform_problem
from pipelines.executors.jenkins.cancellation import Canceller
from pipelines.executors.jenkins.downloads import Downloader
from pipelines.executors.jenkins.http_client import JenkinsClient, JenkinsError
from pipelines.executors.jenkins.job_definition import PARAMETERS
from pipelines.executors.jenkins.labels import avoiding
from pipelines.executors.jenkins.output_folders import OutputFolders
from pipelines.executors.jenkins.timings import Timings
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.one_line_errors import describe_seconds
from pipelines.worker.protocol.codec import ReportError
from pipelines.worker.protocol.spec_and_report import STOPPED, JobReport, JobSpec

# Match only the end of the URL, since a proxy can rewrite the rest.
_ITEM = re.compile(r"/queue/item/(\d+)/?$")
_ITEMS_PER_POLL = 20
# After 40 triggers in a row, `submit` reports no room, so that the dispatcher can poll and cancel.
_TRIGGERS_PER_BURST = 40


class JenkinsExecutor:
    """Runs each job as one build of the Pipeline job that `stagebot jenkins install` makes.

    `token` is an API token or a password; `credential` is the id of the Jenkins credential that clones the
    repository; `service_url` is where agents reach the service. Construction sends no request, and raises
    ValueError for a wrong address or name.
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
        service_url: str | None = None,
        queue_seconds: float = 3600,
        timings: Timings | None = None,
    ):
        self._timings = timings or Timings()
        self._queue_seconds = queue_seconds
        self._client = JenkinsClient(url=url, user=user, token=token, job=job)
        self._bundler = Bundler(
            home.resolve(), credential=credential, queue_seconds=queue_seconds, service_url=service_url
        )
        self._cache = BuildCache(self._client, self._timings)
        self._canceller = Canceller(self._client, self._timings)
        self._outputs = OutputFolders(home.resolve(), self._client, self._timings)
        self._downloads = Downloader(self._client, self._outputs, self._timings)
        self._stopping: set[str] = set()
        # The number of triggers in the current burst, and the time of the last one.
        self._burst, self._triggered_at = 0, 0.0
        # `fetch_log` refreshes the cache from other threads, which must not happen during a decision.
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
        cache = self._cache
        if cache.build(spec.id) or self._outputs.ended(spec.id):
            return True
        if time.monotonic() >= self._triggered_at + self._timings.poll_interval / 4:
            self._burst = 0
        if self._burst >= _TRIGGERS_PER_BURST:
            return False
        with self._lock, as_executor_error(f"start job {spec.id}"):
            cache.refresh(age=0 if self._trigger_unconfirmed(spec.id) else self._timings.poll_interval)
            cache.settle([spec.id])
            if self._trigger_unconfirmed(spec.id):
                if not cache.is_lost(spec.id):
                    return False
                del cache.pending[spec.id]
            if not cache.contains(spec.id):
                try:
                    self._trigger(spec)
                    self._burst, self._triggered_at = self._burst + 1, time.monotonic()
                except (UnsendableError, InfrastructureError, ReportError) as error:
                    report = JobReport(job=spec.id, commit=spec.commit, error=str(error))
                    self._outputs.end(replace(report, infrastructure=not isinstance(error, UnsendableError)))
        return True

    def poll(self, jobs: Collection[str]) -> Mapping[str, PolledState]:
        cache = self._cache
        with self._lock, as_executor_error("look at the jobs"):
            live = [job for job in jobs if self._is_live(job) or not self._outputs.ended(job)]
            if live and cache.update():
                self._check_missing_items(live)
                for number in sorted(cache.duplicates):
                    self._canceller.stop_build(number)
            cache.settle(live)
            self._downloads.advance(build for job in live if (build := cache.build(job)) and build.finished)
            states: dict[str, PolledState] = dict.fromkeys(jobs, "ended")
            states.update((job, self._state(job)) for job in live)
        self._stopping -= {job for job in self._stopping if states.get(job) in ("ended", "unknown")}
        return states

    def cancel(self, job: str) -> None:
        with self._lock, as_executor_error(f"stop job {job}"):
            if self._outputs.ended(job):
                return
            self._cache.settle([job])
            if self._cache.contains(job):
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
            if not self._cache.build(job):
                with self._lock:
                    self._cache.refresh(age=self._timings.poll_interval)
            if build := self._cache.build(job):
                self._outputs.follow_console(job, build.number)

    def sweep(self) -> None:
        """Agents remove their own workspaces, and Jenkins its old builds."""

    def _trigger_unconfirmed(self, job: str) -> bool:
        pending = self._cache.pending.get(job)
        return pending is not None and pending.item is None

    def _is_live(self, job: str) -> bool:
        build = self._cache.build(job)
        return not build.finished if build else job in self._cache.pending

    def _trigger(self, spec: JobSpec) -> None:
        if problem := platform_problem(spec.label, spec.image):
            raise UnsendableError(problem)
        # Jenkins silently drops parameters that the job does not declare.
        if self._cache.declared != list(PARAMETERS):
            raise ExecutorError("the Jenkins job has other parameters; run `stagebot jenkins install`")
        needs = {job: build.number for job in spec.needs if (build := self._cache.build(job))}
        form = self._bundler.parameters(spec, label=self._label(spec), needs=needs)
        path = f"{self._client.job}buildWithParameters"
        try:
            # 303 means that an identical item is already queued.
            location = self._client.post(path, {"delay": "0sec"}, form=form, expect=(201, 303))
        except JenkinsError as error:
            if error.status is None or error.status >= 500:
                grace = self._timings.trigger_timeout if error.timed_out else self._timings.settle
                self._cache.expect(spec.id, spec.commit, item=None, grace=grace)
            raise
        item = int(match[1]) if (match := _ITEM.search(location)) else None
        self._cache.expect(spec.id, spec.commit, item=item, grace=self._timings.settle)
        if item is None:
            raise ExecutorError(f"Jenkins named no queue item for job {spec.id}")

    def _label(self, spec: JobSpec) -> str:
        """Return the job's label without `excluded_nodes`, and without `avoid_nodes` if any agent remains."""
        label = avoiding(spec.label or "", spec.excluded_nodes)
        if not spec.avoid_nodes or not (narrowed := avoiding(label, spec.avoid_nodes)):
            return label
        path = f"label/{quote(narrowed, safe='')}/"
        others = self._client.read(path, "nodes[nodeName],clouds[name]")
        # The controller, whose name is empty, takes no jobs.
        agents = [node for node in others.get("nodes", ()) if node.get("nodeName")]
        return narrowed if agents or others.get("clouds") else label

    def _check_missing_items(self, jobs: Collection[str]) -> None:
        """Look up queue items that have left the queue without a build, at most 20 in one poll."""
        missing = [
            (job, pending)
            for job in jobs
            if (pending := self._cache.pending.get(job)) and pending.item and self._cache.is_lost(job)
        ]
        for job, pending in missing[:_ITEMS_PER_POLL]:
            try:
                item = self._client.read(f"queue/item/{pending.item}/", f"cancelled,{IDENTITY_TREE}")
            except JenkinsError as error:
                if error.status != 404:
                    return
                item = {}
            if identity(item)[0] != job:
                # Jenkins forgets an item 5 minutes after it left the queue, or on a restart. Its build may
                # have appeared since the last refresh, so the grace period starts again.
                pending.item = pending.missed_at = None
            elif item.get("cancelled"):
                pending.cancelled = True
            else:
                pending.missed_at = None

    def _state(self, job: str) -> PolledState:
        if job in self._stopping:
            self._stop(job)
        if build := self._cache.build(job):
            if build.finished:
                return "ended" if self._outputs.ended(job) else "running"
            return "running" if build.agent else "queued"
        pending = self._cache.pending.get(job)
        if pending is None:
            return "unknown"
        overdue = time.monotonic() > pending.since + self._queue_seconds
        if not pending.cancelled and not (pending.item is None and self._cache.is_lost(job)):
            if overdue:
                self._stop(job)
            return "queued"
        stopped = self._outputs.cancelled(job)
        if pending.cancelled or stopped:
            late = f"Jenkins did not start the build within {describe_seconds(self._queue_seconds)}"
            error = STOPPED if stopped else late if overdue else "the build was cancelled in Jenkins's queue"
            self._outputs.end(
                JobReport(job=job, commit=pending.commit, error=error, infrastructure=not stopped)
            )
        del self._cache.pending[job]
        return "ended" if pending.cancelled or stopped else "unknown"

    def _stop(self, job: str) -> None:
        if build := self._cache.build(job):
            if not build.finished:
                self._canceller.stop_build(build.number)
        elif (pending := self._cache.pending.get(job)) and pending.item and pending.missed_at is None:
            self._canceller.cancel_item(pending.item)
