"""A job's files. They are a pull request's bytes, so no browser may take one for a page."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse

from bot.web.api.jobs import job_detail
from bot.web.pages.job_files import JobFile
from bot.web.pages.parameters import Id, JobId
from bot.web.pages.site import ThisSite
from pipelines.worker.protocol.model import ARTIFACTS_FOLDER, JUNIT_FILE

_NOTHING_RUNS = {"Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox"}

router = APIRouter(
    prefix="/pipelines/{pipeline}/jobs/{job}", tags=["files"], default_response_class=StreamingResponse
)


@router.get("/log.txt")
def whole_log(site: ThisSite, pipeline: Id, job: JobId) -> StreamingResponse:
    """The whole log so far, as plain text."""
    found = site.read(job_detail, pipeline, job)
    with _or_missing("log"):
        file = site.logs.open(found.job)
    headers = {**_NOTHING_RUNS, "Content-Length": str(file.size)}
    return StreamingResponse(file.chunks(), media_type="text/plain; charset=utf-8", headers=headers)


@router.get("/junit.xml")
def junit(site: ThisSite, pipeline: Id, job: JobId) -> StreamingResponse:
    """The job's JUnit report, as a download."""
    found = site.read(job_detail, pipeline, job)
    with _or_missing("JUnit report"):
        file = JobFile(site.executor.output(job), JUNIT_FILE, site.redactor)
    return _download(file, f"{found.job.stage}.xml", masked=True)


@router.get("/artifacts/{name:path}")
def artifact(site: ThisSite, pipeline: Id, job: JobId, name: str) -> StreamingResponse:
    """One of the artifacts that the job reported, as a download."""
    found = site.read(job_detail, pipeline, job)
    with _or_missing("such artifact"):
        if name not in found.artifacts:
            raise FileNotFoundError(name)
        file = JobFile(site.executor.output(job), f"{ARTIFACTS_FOLDER}/{name}", site.redactor)
    # Masking would break a wheel's checksums, and could not see into it anyway.
    return _download(file, name.rpartition("/")[2], masked=not file.binary)


@contextmanager
def _or_missing(what: str) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise HTTPException(404, f"This job has no {what}, or it was too old to keep.") from None


def _download(file: JobFile, name: str, *, masked: bool) -> StreamingResponse:
    headers = {
        **_NOTHING_RUNS,
        "Content-Length": str(file.size),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
    }
    return StreamingResponse(
        file.chunks(masked=masked), media_type="application/octet-stream", headers=headers
    )
