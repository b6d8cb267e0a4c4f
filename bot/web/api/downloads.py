"""Routes for a job's files. A pull request's code wrote them, so a browser must never render one as HTML."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse

from bot.web.api.jobs import job_detail, job_state
from bot.web.common.context import ThisContext
from bot.web.common.job_files import JobFile
from bot.web.common.parameters import Id, JobId
from pipelines.worker.protocol.spec_and_report import ARTIFACTS_FOLDER, JUNIT_FILE

_SANDBOX_HEADERS = {"Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox"}

router = APIRouter(
    prefix="/pipelines/{pipeline}/jobs/{job}", tags=["files"], default_response_class=StreamingResponse
)


@router.get("/log.txt")
def whole_log(context: ThisContext, pipeline: Id, job: JobId) -> StreamingResponse:
    """The whole log so far, as plain text."""
    state = context.read(job_state, pipeline, job)
    with _or_404("log"):
        file = context.logs.open(job, state)
    headers = {**_SANDBOX_HEADERS, "Content-Length": str(file.size)}
    return StreamingResponse(file.chunks(), media_type="text/plain; charset=utf-8", headers=headers)


@router.get("/junit.xml")
def junit(context: ThisContext, pipeline: Id, job: JobId) -> StreamingResponse:
    """The job's JUnit report, as a download."""
    found = context.read(job_detail, pipeline, job)
    with _or_404("JUnit report"):
        file = JobFile(context.executor.output(job), JUNIT_FILE, context.redactor)
    return _download(file, f"{found.job.stage}.xml", masked=True)


@router.get("/artifacts/{name:path}")
def artifact(context: ThisContext, pipeline: Id, job: JobId, name: str) -> StreamingResponse:
    """One of the artifacts that the job reported, as a download."""
    found = context.read(job_detail, pipeline, job)
    with _or_404("such artifact"):
        if name not in found.artifacts:
            raise FileNotFoundError(name)
        file = JobFile(context.executor.output(job), f"{ARTIFACTS_FOLDER}/{name}", context.redactor)
    # Masking a binary file such as a wheel would break its checksums, and cannot find compressed secrets.
    return _download(file, name.rpartition("/")[2], masked=not file.binary)


@contextmanager
def _or_404(what: str) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise HTTPException(404, f"This job has no {what}, or it was too old to keep.") from None


def _download(file: JobFile, name: str, *, masked: bool) -> StreamingResponse:
    headers = {
        **_SANDBOX_HEADERS,
        "Content-Length": str(file.size),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
    }
    return StreamingResponse(
        file.chunks(masked=masked), media_type="application/octet-stream", headers=headers
    )
