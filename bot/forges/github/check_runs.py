"""Turns a `CheckRun` into the body of a request, within GitHub's limits, and reads GitHub's check runs."""

from collections.abc import Sequence

from pydantic import AliasPath, BaseModel, Field

from bot.forges.base import Annotation, CheckRun
from bot.forges.github import payloads
from bot.forges.github.text_limits import fit_bytes, fit_report

RERUN_ACTION = {
    "label": "Rerun failures",
    "description": "Run again what has not passed",
    "identifier": "rerun",
}
ANNOTATIONS_IN_A_REQUEST = 50
_MAX_TITLE_BYTES = 255
# GitHub allows 64 KB, but the report has the rest, and 50 annotations must fit into one request.
_MAX_MESSAGE_BYTES = 4000


class CheckRunPayload(BaseModel):
    id: payloads.Id
    head_sha: payloads.Sha
    external_id: str | None = None
    html_url: str | None = None
    conclusion: str | None = None
    annotations: int = Field(default=0, validation_alias=AliasPath("output", "annotations_count"))


class CheckRunPage(BaseModel):
    check_runs: list[CheckRunPayload]


def request_body(check: CheckRun, annotations: Sequence[Annotation]) -> dict[str, object]:
    output = {
        "title": fit_bytes(check.title, _MAX_TITLE_BYTES),
        "summary": fit_report(check.summary),
        "annotations": [
            {
                "path": annotation.path,
                "start_line": annotation.line,
                "end_line": annotation.line,
                "annotation_level": "failure",
                "title": fit_bytes(annotation.title, _MAX_TITLE_BYTES),
                "message": fit_bytes(annotation.message, _MAX_MESSAGE_BYTES),
            }
            for annotation in annotations
        ],
    }
    body = {
        "name": check.name,
        "external_id": check.external_id,
        "status": "completed" if check.conclusion else "in_progress",
        "conclusion": check.conclusion,
        "details_url": check.url,
        "output": output,
        "actions": [RERUN_ACTION] if check.offers_rerun else [],
    }
    return {name: value for name, value in body.items() if value is not None}
