"""Helpers that all executors share."""

import contextlib
import dataclasses
import re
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
