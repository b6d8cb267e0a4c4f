"""What the executor tells an agent, and where the agent keeps things."""

import functools
import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pipelines.worker.protocol.codec import from_plain
from pipelines.worker.protocol.model import JobSpec

ORDER_FILE = "order.json"
FETCH_SECONDS = 3600
# Above all, it cannot be taken for one of docker's options.
IMAGE = re.compile(r"[A-Za-z0-9][\w.:/@-]{0,499}", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Order:
    """It has no version, since it travels with the code that reads it."""

    spec: JobSpec
    # The numbers of the builds of the jobs that it needs.
    needs: dict[str, int]
    queue_seconds: float


class Site:
    """One build's folder. A container can write only to `output` and `work`."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.bundle = folder / "bundle"
        self.source = folder / "source"
        # The worker looks for the outputs of the jobs that it needs beside its own.
        self.outputs = folder / "jobs"
        self.work = folder / "work"
        self.workspace = self.work / "workspace"
        self.results = folder / "results"

    @functools.cached_property
    def order(self) -> Order:
        return from_plain(Order, json.loads((self.bundle / ORDER_FILE).read_bytes()))

    @property
    def output(self) -> Path:
        return self.outputs / self.order.spec.id

    @property
    def control(self) -> Path:
        """The folder by which the job's process is watched and stopped."""
        return self.folder / "control" / self.order.spec.id if self.order.spec.image else self.output

    @property
    def container(self) -> str:
        name = os.fsencode(self.folder / self.order.spec.id)
        return f"stagebot-{hashlib.sha256(name).hexdigest()[:16]}"
