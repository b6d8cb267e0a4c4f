"""Serves Jenkins agents the files that the executor has offered them. Each build has a key of its own."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import StreamingResponse

from pipelines.executors.jenkins.agent.service_downloads import KEY_HEADER
from pipelines.executors.jenkins.offers import ROUTE, read_offer


def agent_files_router(home: Path) -> APIRouter:
    router = APIRouter()

    @router.get(ROUTE + "/{job}/{name:path}")
    def agent_file(job: str, name: str, request: Request) -> StreamingResponse:
        content = read_offer(home, job, name, key=request.headers.get(KEY_HEADER, ""))
        if content is None:
            raise HTTPException(404)
        # The key is in a header, which a caching proxy would ignore.
        headers = {"Cache-Control": "no-store"}
        return StreamingResponse(content, media_type="application/octet-stream", headers=headers)

    return router
