"""Helpers that all executors share."""

import contextlib
import dataclasses
import re
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from pipelines.executors.base import ExecutorError
from pipelines.executors.job_environment import holds_secret
from pipelines.worker.protocol.spec_and_report import JobSpec

JOB_ID = re.compile(r"[^./\0][^/\0]{0,199}")

_URL_LOGIN = re.compile(r"^(https?://)[^/]*@")


def job_folder(home: Path, job: str) -> Path:
    """Return a job's output folder. Raise ValueError if the id is not a plain file name."""
    if not JOB_ID.fullmatch(job):
        raise ValueError(f"{job!r} cannot be a job's id, which must be a plain file name")
    return home / "jobs" / job


def without_credentials(spec: JobSpec, secrets: Collection[str]) -> JobSpec:
    url = _URL_LOGIN.sub(r"\1", spec.clone_url)
    return dataclasses.replace(spec, clone_url="" if holds_secret(url, secrets) else url)


@contextlib.contextmanager
def as_executor_error(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ExecutorError(f"cannot {action}: {error}") from error


class Backoff:
    """Spares a failing server: after an ExecutorError, attempts raise it again for `seconds`."""

    def __init__(self, seconds: float):
        self._seconds = seconds
        self._message, self._until = "", 0.0

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        if time.monotonic() < self._until:
            raise ExecutorError(self._message)
        try:
            yield
        except ExecutorError as error:
            self._message, self._until = str(error), time.monotonic() + self._seconds
            raise
