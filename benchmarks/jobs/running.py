"""Runs one job on the local executor, and times it."""

import sys
import time
import uuid
from pathlib import Path
from typing import Any

from pipelines.executors.local import LocalExecutor
from pipelines.git import Git, bot_identity
from pipelines.worker.protocol.codec import read_report
from pipelines.worker.protocol.spec_and_report import LOG_FILE, JobSpec


def commit_all(folder: Path) -> str:
    git = Git(folder)
    git.run("init", "--quiet")
    git.run("add", "--all")
    git.run("commit", "--quiet", "--no-gpg-sign", "--allow-empty", "--message=Change", env=bot_identity(0))
    return git.run("rev-parse", "HEAD")


def seconds_for_job(executor: LocalExecutor, folder: Path, commit: str, **fields: Any) -> float:
    """Return the time from submitting the job until it has ended. Exit unless it passes."""
    # As under the service, the job gets a repository without a working tree.
    repository, job = str(folder / ".git"), uuid.uuid4().hex
    spec = JobSpec(
        id=job,
        stage="Timed",
        platform="any",
        local_repository=repository,
        clone_url="",
        commit=commit,
        **fields,
    )
    started = time.perf_counter()
    executor.submit(spec)
    while executor.poll([job])[job] == "running":
        time.sleep(0.005)
    seconds = time.perf_counter() - started
    report = read_report(executor.output(job))
    if report is None or {entry.outcome for entry in report.entries} != {"passed"}:
        sys.exit(f"the job did not pass:\n{(executor.output(job) / LOG_FILE).read_text()[-4000:]}")
    return seconds
