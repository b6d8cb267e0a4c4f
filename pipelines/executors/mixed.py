"""Sends each job to the executor that its platform names, so that one pipeline can use several."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from pipelines.catalog.model import EXECUTORS, ExecutorName, Stage
from pipelines.errors import InputError
from pipelines.executors.base import Executor, ExecutorError, PolledState, StageSupport
from pipelines.executors.helpers import as_executor_error, job_folder
from pipelines.worker.atomic_write import write_atomically
from pipelines.worker.protocol.spec_and_report import JobSpec

log = logging.getLogger(__name__)

# Longer than any job waits and runs.
_ROUTE_SECONDS = 30 * 24 * 3600


class MixedExecutor:
    """`make` builds an executor when it is first needed, and raises InputError if that is not set up.

    All executors keep a job's output in the same folder of `home`, so artifacts pass between them. If a job's
    platform names its executor, a file in `home` records that, for a restart to find.
    """

    def __init__(self, home: Path, default: ExecutorName, make: Callable[[ExecutorName], Executor]):
        self._home = home.resolve()
        self._routes = self._home / "routes"
        self._default = default
        self._make = make
        self._executors = {default: make(default)}
        self._lock = threading.Lock()

    def executor(self, name: ExecutorName) -> Executor:
        with self._lock:
            if name not in self._executors:
                self._executors[name] = self._make(name)
            return self._executors[name]

    def support(self, stage: Stage) -> StageSupport:
        try:
            executor = self.executor(stage.platform.executor or self._default)
        except InputError as problem:
            return StageSupport(obstacle=str(problem))
        return executor.support(stage)

    def submit(self, spec: JobSpec) -> bool:
        if spec.executor:
            with as_executor_error(f"submit job {spec.id}"):
                self._routes.mkdir(parents=True, exist_ok=True)
                write_atomically(self._route(spec.id), spec.executor)
        return self._usable(self._name_for(spec.id)).submit(spec)

    def poll(self, jobs: Collection[str]) -> Mapping[str, PolledState]:
        """Leave out the jobs of an executor that is down, unless none answers. The others must go on."""
        groups: dict[ExecutorName, list[str]] = defaultdict(list)
        for job in jobs:
            groups[self._name_for(job)].append(job)
        states: dict[str, PolledState] = {}
        failures = []
        for name, group in groups.items():
            try:
                states |= self._usable(name).poll(group)
            except ExecutorError as error:
                failures.append(error)
        if failures and not states:
            raise failures[0]
        for failure in failures:
            log.debug("some jobs could not be polled: %s", failure)
        return states

    def cancel(self, job: str) -> None:
        self._usable(self._name_for(job)).cancel(job)

    def output(self, job: str) -> Path:
        return job_folder(self._home, job)

    def fetch_log(self, job: str) -> None:
        self._usable(self._name_for(job)).fetch_log(job)

    def sweep(self) -> None:
        for executor in set(self._executors.values()):
            executor.sweep()
        with as_executor_error("forget old jobs"):
            for route in self._routes.glob("[!.]*"):
                if route.stat().st_mtime < time.time() - _ROUTE_SECONDS:
                    route.unlink(missing_ok=True)

    def _usable(self, name: ExecutorName) -> Executor:
        try:
            return self.executor(name)
        except InputError as problem:
            raise ExecutorError(str(problem)) from None

    def _route(self, job: str) -> Path:
        return self._routes / self.output(job).name

    def _name_for(self, job: str) -> ExecutorName:
        with as_executor_error(f"find job {job}"):
            try:
                name = self._route(job).read_text(encoding="utf-8", errors="replace")
            except (FileNotFoundError, NotADirectoryError):
                return self._default
        return next((known for known in EXECUTORS if known == name), self._default)
