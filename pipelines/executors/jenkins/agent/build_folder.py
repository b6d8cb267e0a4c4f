"""The layout of a build's folder on the agent, and the request that the executor sends with the build."""

import functools
import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pipelines.worker.protocol.codec import from_plain
from pipelines.worker.protocol.spec_and_report import JobSpec

REQUEST_FILE = "order.json"
MERGE_PACK = "merge.pack"
# Apptainer's prefix for an image in a registry. It is accepted, so that one platform suits every executor.
IMAGE_SCHEME = "docker://"
# The first character is never `-`, so docker cannot read the name as an option.
IMAGE = re.compile(r"(?!.*://)[A-Za-z0-9][\w.:/@-]{0,499}", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Download:
    """Where the service offers files to this build, and the key that opens them."""

    url: str
    key: str


@dataclass(frozen=True, kw_only=True)
class AgentRequest:
    """It needs no version field, since it is sent together with the code that reads it."""

    spec: JobSpec
    # For each job in `spec.needs` that is a build in Jenkins, its number.
    needs: dict[str, int]
    # The jobs in `spec.needs` whose artifacts come from the service instead.
    offered_needs: tuple[str, ...] = ()
    download: Download | None = None
    queue_seconds: float


class BuildFolder:
    """One build's folder. A container can write only to `output` and `work`."""

    def __init__(self, folder: Path):
        self.root = folder
        self.bundle = folder / "bundle"
        self.source = folder / "source"
        # The worker expects the output folders of the jobs that it needs next to its own.
        self.outputs = folder / "jobs"
        self.work = folder / "work"
        self.workspace = self.work / "workspace"
        self.results = folder / "results"

    @functools.cached_property
    def request(self) -> AgentRequest:
        return from_plain(AgentRequest, json.loads((self.bundle / REQUEST_FILE).read_bytes()))

    @property
    def output(self) -> Path:
        return self.outputs / self.request.spec.id

    @property
    def control(self) -> Path:
        """The `LocalJob` folder, used to poll and stop the job. A container cannot write to it."""
        return self.root / "control" / self.request.spec.id if self.request.spec.image else self.output

    @property
    def container(self) -> str:
        name = os.fsencode(self.root / self.request.spec.id)
        return f"stagebot-{hashlib.sha256(name).hexdigest()[:16]}"
