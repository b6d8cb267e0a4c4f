"""Turns a job into build parameters, which carry its spec and all the code that the agent runs."""

import base64
import dataclasses
import gzip
import io
import math
import tarfile
from collections.abc import Mapping
from pathlib import Path

from pipelines.executors.helpers import job_folder, without_credentials
from pipelines.executors.jenkins.agent.build_folder import (
    IMAGE,
    IMAGE_SCHEME,
    MERGE_PACK,
    REQUEST_FILE,
    AgentRequest,
)
from pipelines.executors.jenkins.job_definition import COMMIT, FORMAT, JOB, PARTS
from pipelines.executors.jenkins.labels import label_problem
from pipelines.executors.jenkins.merge_pack import merge_pack
from pipelines.executors.jenkins.offers import make_offer
from pipelines.executors.prefetch.credential_git import FETCH_SECONDS
from pipelines.worker.protocol.codec import read_report, to_json
from pipelines.worker.protocol.spec_and_report import JobSpec

# Parameters become environment variables, which Linux limits to 128 KiB each and 2 MiB in all.
PART_CHARACTERS = 100_000
# Base64 turns 3 bytes into 4 characters. 4 kB are kept for the address and key of a download.
_MAX_BYTES = PART_CHARACTERS * len(PARTS) * 3 // 4 - 4000

_ROOT = Path(__file__).parents[3]
# The agent's code and its imports. The outer `__init__` files are left out, since they import more.
_SHIPPED = (
    "pipelines/worker/**/*.py",
    "pipelines/executors/jenkins/agent/*.py",
    "pipelines/executors/prefetch/*.py",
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
    if image and not IMAGE.fullmatch(image.removeprefix(IMAGE_SCHEME)):
        return f"{image[:80]!r} is not the name of an image that Docker can pull"
    return label_problem(label) if label else None


class Bundler:
    """Reads the code once, at start-up, so that an upgrade on disk cannot mix two versions."""

    def __init__(self, home: Path, *, credential: str | None, queue_seconds: float, service_url: str | None):
        self._home = home
        self._credential = credential or ""
        self._queue_seconds = queue_seconds
        self._service_url = service_url
        paths = sorted(path for pattern in _SHIPPED for path in _ROOT.glob(pattern))
        code = {path.relative_to(_ROOT).as_posix(): path.read_bytes() for path in paths}
        # gzip members can be joined, so the code is compressed once.
        self._code = gzip.compress(_members({"__main__.py": _MAIN, **code}), mtime=0)

    def parameters(self, spec: JobSpec, *, label: str, needs: Mapping[str, int]) -> dict[str, str]:
        """Return the same values for the same job, so that Jenkins can merge a repeated trigger.

        `needs` has the build numbers of the needed jobs that Jenkins knows.
        """
        text = base64.b64encode(self._archive(spec, needs)).decode()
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

    def _archive(self, spec: JobSpec, needs: Mapping[str, int]) -> bytes:
        merge = (
            merge_pack(spec.local_repository, spec.commit, spec.merge_parents) if spec.merge_parents else b""
        )
        request = self._request(spec, needs)
        if len(self._with_code(request)) > _MAX_BYTES:
            raise UnsendableError(
                f"its plan of {len(spec.entries)} entries is too large for a Jenkins build; use more shards"
            )
        if request.offered_needs:
            what = f"the artifacts of job {request.offered_needs[0]}, which are not in Jenkins"
        elif len(merge) < _MAX_BYTES and len(archive := self._with_code(request, merge)) <= _MAX_BYTES:
            return archive
        else:
            what = "the merge commit, which is too large for a build's parameters"
        if not self._service_url:
            raise UnsendableError(f"set STAGEBOT_PUBLIC_URL, so that the agent can download {what}")
        offer = make_offer(
            self._home, spec.id, service_url=self._service_url, needs=request.offered_needs, merge=merge
        )
        return self._with_code(dataclasses.replace(request, download=offer))

    def _request(self, spec: JobSpec, needs: Mapping[str, int]) -> AgentRequest:
        # The worker reports the artifacts of a job that is neither here nor in Jenkins as gone.
        here = {job: read_report(job_folder(self._home, job)) for job in spec.needs if job not in needs}
        empty = {job for job, report in here.items() if report and not report.artifacts}
        # Everyone who can see the build can see its parameters.
        spec = dataclasses.replace(
            without_credentials(spec, ()),
            local_repository="",
            needs=tuple(job for job in spec.needs if job not in empty),
        )
        return AgentRequest(
            spec=spec,
            needs=dict(needs),
            offered_needs=tuple(job for job in spec.needs if here.get(job)),
            queue_seconds=self._queue_seconds,
        )

    def _with_code(self, request: AgentRequest, merge: bytes = b"") -> bytes:
        files = {REQUEST_FILE: to_json(request).encode()} | ({MERGE_PACK: merge} if merge else {})
        return self._code + gzip.compress(_members(files) + bytes(2 * tarfile.BLOCKSIZE), mtime=0)


def _members(files: Mapping[str, bytes]) -> bytes:
    """Return a tar archive without its end-of-archive marker."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        return buffer.getvalue()
