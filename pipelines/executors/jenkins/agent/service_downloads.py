"""Downloads from the service what is neither in Jenkins nor on GitHub, and does not fit in parameters."""

import shutil
import time
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from pipelines.worker.errors import InfrastructureError

from .build_folder import AgentRequest

KEY_HEADER = "X-Stagebot-Key"

_SILENCE_SECONDS = 120
# The pauses before each try. Together they outlast a restart of the service.
_PAUSES = (0, 1, 5, 15, 60)


def download(request: AgentRequest, name: str, target: Path) -> None:
    assert request.download is not None
    url = f"{request.download.url}/{quote(name)}"
    target.parent.mkdir(parents=True, exist_ok=True)
    for pause in _PAUSES:
        time.sleep(pause)
        try:
            return _save(Request(url, headers={KEY_HEADER: request.download.key}), target)
        except (OSError, HTTPException) as error:
            problem = error
        if isinstance(problem, HTTPError) and problem.code < 500:
            break
    raise InfrastructureError(f"the agent cannot download {url}: {problem}")


def _save(request: Request, target: Path) -> None:
    with urlopen(request, timeout=_SILENCE_SECONDS) as response, target.open("wb") as file:
        shutil.copyfileobj(response, file)
        # `read` does not complain when the connection closes before the announced length.
        if response.length:
            raise IncompleteRead(b"", response.length)
