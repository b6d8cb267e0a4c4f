"""Turns a job into build parameters, which carry its spec and all the code that the agent runs."""

import base64
import dataclasses
import gzip
import io
import math
import tarfile
from collections.abc import Mapping
from pathlib import Path

from pipelines.executors.helpers import without_credentials
from pipelines.executors.jenkins.agent.build_folder import FETCH_SECONDS, IMAGE, REQUEST_FILE, AgentRequest
from pipelines.executors.jenkins.job_definition import COMMIT, FORMAT, JOB, PARTS
from pipelines.executors.jenkins.labels import label_problem
from pipelines.worker.protocol.codec import to_json
from pipelines.worker.protocol.spec_and_report import JobSpec

# Parameters become environment variables, which Linux limits to 128 KiB each and 2 MiB in all.
PART_CHARACTERS = 100_000

_ROOT = Path(__file__).parents[3]
# The agent's code and its imports. The outer `__init__` files are left out, since they import more.
_SHIPPED = (
    "pipelines/worker/**/*.py",
    "pipelines/executors/jenkins/agent/*.py",
    "pipelines/executors/local/job_process.py",
    "pipelines/inherited_locks.py",
    "pipelines/executors/base.py",
    "pipelines/executors/job_environment.py",
)
_MAIN = b"from pipelines.executors.jenkins.agent.steps import main\nmain()\n"
# For pulling an image, copying artifacts and archiving.
_OVERHEAD_SECONDS = 3600


class UnsendableError(Exception):
    """The job cannot be sent to Jenkins, and trying again will not help."""


def platform_problem(label: str | None, image: str | None) -> str | None:
    if image and not IMAGE.fullmatch(image):
        return f"{image[:80]!r} is not the name of an image"
    return label_problem(label) if label else None


class Bundler:
    """Reads the code once, at start-up, so that an upgrade on disk cannot mix two versions."""

    def __init__(self, *, credential: str | None, queue_seconds: float):
        self._credential = credential or ""
        self._queue_seconds = queue_seconds
        paths = sorted(path for pattern in _SHIPPED for path in _ROOT.glob(pattern))
        code = {path.relative_to(_ROOT).as_posix(): path.read_bytes() for path in paths}
        # gzip members can be joined, so the code is compressed once.
        self._code = gzip.compress(_members({"__main__.py": _MAIN, **code}), mtime=0)

    def parameters(self, spec: JobSpec, *, label: str, needs: Mapping[str, int]) -> dict[str, str]:
        """Return the same values for the same job, so that Jenkins can merge a repeated trigger."""
        # Everyone who can see the build can see its parameters.
        spec = dataclasses.replace(without_credentials(spec, ()), local_repository="")
        request = AgentRequest(spec=spec, needs=dict(needs), queue_seconds=self._queue_seconds)
        ending = _members({REQUEST_FILE: to_json(request).encode()}) + bytes(2 * tarfile.BLOCKSIZE)
        text = base64.b64encode(self._code + gzip.compress(ending, mtime=0)).decode()
        if len(text) > PART_CHARACTERS * len(PARTS):
            raise UnsendableError(
                f"its plan of {len(spec.entries)} entries is too large for a Jenkins build; use more shards"
            )
        # It can wait twice: for an agent, and then for that agent's GPUs.
        limit = 2 * self._queue_seconds + FETCH_SECONDS + spec.timeout_seconds + _OVERHEAD_SECONDS
        starts = range(0, len(text), PART_CHARACTERS)
        return {
            JOB: spec.id,
            COMMIT: spec.commit,
            "STAGEBOT_FORMAT": FORMAT,
            "STAGEBOT_STAGE": spec.stage,
            "STAGEBOT_LABEL": label,
            "STAGEBOT_QUEUE_SECONDS": str(math.ceil(self._queue_seconds)),
            "STAGEBOT_LIMIT_SECONDS": str(math.ceil(min(limit, 2**31 - 1))),
            "STAGEBOT_CREDENTIAL": self._credential,
            "STAGEBOT_NEEDS": " ".join(map(str, needs.values())),
            **{name: text[at : at + PART_CHARACTERS] for name, at in zip(PARTS, starts, strict=False)},
        }


def _members(files: Mapping[str, bytes]) -> bytes:
    """Return a tar archive without its end-of-archive marker."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        return buffer.getvalue()
