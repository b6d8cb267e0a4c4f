"""Files that the service offers to one build's agent, until its job ends.

They are the artifacts of jobs that ran on other executors, and merges that do not fit in the parameters.
"""

import contextlib
import hmac
import json
import secrets
from collections.abc import Collection, Iterator
from pathlib import Path
from urllib.parse import quote

from pipelines.executors.helpers import JOB_ID, job_folder
from pipelines.executors.jenkins.agent.archive import ARCHIVE_FILE, ArchiveError, stream
from pipelines.executors.jenkins.agent.build_folder import MERGE_PACK, Download
from pipelines.worker.atomic_write import replacing, write_atomically
from pipelines.worker.protocol.codec import ReportError, read_report, to_json
from pipelines.worker.protocol.spec_and_report import ARTIFACTS_FOLDER, REPORT_FILE, JobReport

ROUTE = "/agent-files"
# In the output folder of the job whose agent may download them.
OFFER_FOLDER = ".offer"

_KEY_FILE = "key"
_NEEDS_FILE = "needs.json"


def make_offer(home: Path, job: str, *, service_url: str, needs: Collection[str], merge: bytes) -> Download:
    """Offer the artifacts of `needs`, and `merge`. A repeated call returns the same key."""
    folder = job_folder(home, job) / OFFER_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / _NEEDS_FILE, json.dumps(list(needs)))
    with replacing(folder / MERGE_PACK) as partial:
        partial.write_bytes(merge)
    if not (folder / _KEY_FILE).exists():
        write_atomically(folder / _KEY_FILE, secrets.token_hex(32))
    url = f"{service_url.rstrip('/')}{ROUTE}/{quote(job, safe='')}"
    return Download(url=url, key=(folder / _KEY_FILE).read_text())


def read_offer(home: Path, job: str, name: str, *, key: str) -> Iterator[bytes] | None:
    """Return the content of an offered file, or None if the key is wrong or there is no such file."""
    if not JOB_ID.fullmatch(job):
        return None
    folder = job_folder(home, job) / OFFER_FOLDER
    with contextlib.suppress(OSError, ReportError, ArchiveError):
        if not hmac.compare_digest((folder / _KEY_FILE).read_bytes(), key.encode()):
            return None
        if name == MERGE_PACK:
            return iter([(folder / MERGE_PACK).read_bytes()])
        need, _, file = name.partition("/")
        if need in json.loads((folder / _NEEDS_FILE).read_bytes()):
            return _read_output(job_folder(home, need), file)
    return None


def _read_output(output: Path, name: str) -> Iterator[bytes] | None:
    report = read_report(output)
    if report and name == REPORT_FILE:
        # The agent needs only the artifacts' names.
        brief = JobReport(job=report.job, commit=report.commit, artifacts=report.artifacts)
        return iter([to_json(brief).encode()])
    return stream(output / ARTIFACTS_FOLDER, report.artifacts) if report and name == ARCHIVE_FILE else None
