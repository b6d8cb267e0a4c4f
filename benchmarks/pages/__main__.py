"""Times every page and API list over a million results, and the server's memory for a 1 GB log.

Each figure has a baseline from the same run: a second `stagebot serve`, whose database holds the same recent
pipelines and a hundredth of the history, and whose log is a hundredth of the size.
Run `python -m benchmarks.pages [--database postgresql]` on Linux. It exits 1 if a target is missed.
"""

import argparse
import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import get_args
from urllib.parse import urlencode

from benchmarks.pages import history
from bot.store.database import Database
from bot.store.models.time_accounts import AccountKind
from tests.bot.postgresql import Cluster, stop_cleanly_on_sigterm
from tests.bot.replicas import free_port

RESULTS = 1_000_000
LOG_BYTES = 10**9
SMALLER = 100
REQUESTS = 9
MAX_MILLISECONDS = 300
MAX_MEMORY_OVER_BASELINE = 1.1

_SECRET = "a-secret-that-the-log-holds"


@dataclass(frozen=True)
class Server:
    home: Path
    port: int
    pid: int

    def get(self, path: str) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("GET", path, headers={"Connection": "close", "Authorization": f"Bearer {_SECRET}"})
        response = connection.getresponse()
        if response.status != 200:
            raise SystemExit(f"{path} answered {response.status}: {response.read()[:500]!r}")
        return response

    def milliseconds(self, path: str) -> float:
        start = time.perf_counter()
        self.get(path).read()
        return (time.perf_counter() - start) * 1000

    def cpu_milliseconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        return int(kilobytes) / 1024


@contextmanager
def _serve(home: Path, url: str | None, results: int) -> Iterator[Server]:
    url = url or f"sqlite:///{home / 'stagebot.db'}"
    database = Database(url)
    history.fill(database, results=results)
    database.close()
    port = free_port()
    variables = {name: value for name, value in os.environ.items() if not name.startswith("STAGEBOT_")}
    variables |= {"STAGEBOT_HOME": str(home), "STAGEBOT_DATABASE_URL": url, "STAGEBOT_PAGE_TOKEN": _SECRET}
    command = [sys.executable, "-m", "bot", "serve", "--port", str(port)]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, env=variables, stderr=log) as process:
        try:
            server = Server(home, port, process.pid)
            while not _answers(server):
                if process.poll() is not None:
                    log.seek(0)
                    raise SystemExit(f"the server did not start: {log.read().decode()}")
                time.sleep(0.1)
            yield server
        finally:
            process.terminate()


def _answers(server: Server) -> bool:
    try:
        return bool(server.get("/healthz").read())
    except ConnectionError:
        return False


def _addresses(server: Server) -> dict[str, str]:
    """Return the worst case of each page and list, with the API's largest pages."""
    large = f"/pipelines/{history.LARGE}"
    failed = json.load(server.get(f"/api/v1{large}/failures"))["items"][0]["failures"][0]
    test = urlencode({"repository": history.REPOSITORY, "test": f"{history.entry_name(0)}[0]"})
    both = {
        "ordinary pipeline": "/pipelines/1",
        "queue": "/queue",
        "branch": f"/changes/{history.BRANCH}",
        "large pipeline": large,
        "its entries": f"{large}/entries",
        "its voided entries": f"{large}/entries?voided=true",
        "reusing pipeline": f"/pipelines/{history.REUSING}",
        "its reused entries": f"/pipelines/{history.REUSING}/entries?action=reused",
        "a job": f"{large}/jobs/{history.FAILED_JOB}",
        "a reused job": f"/pipelines/{history.REUSING}/jobs/job-{history.LARGE}-299",
        "search, many matches": "/tests?q=llama+case",
        "search, one match": "/tests?q=CASE9999",
        "search, no match": "/tests?q=nothing",
        "test history": f"/test-runs?{test}",
        "flakes": "/flakes",
        "waivers": "/waivers",
        "waivers on an SM": "/waivers?sm=90&ready=true",
        "a waiver": "/waivers/1",
        "overrides": "/overrides",
        "an override": "/overrides/1",
        "GPU time": "/gpu-time?days=180",
    }
    for kind in get_args(AccountKind):
        largest = json.load(server.get(f"/api/v1/gpu-time/{kind}?days=180"))["items"][0]["id"]
        both[f"GPU time by {kind}"] = f"/gpu-time/{kind}?days=180"
        both[f"the jobs of a {kind}"] = f"/gpu-time/{kind}/{largest}?days=180"
    yesterday = json.load(server.get("/api/v1/gpu-time?days=2"))[0]["day"]
    oldest = json.load(server.get("/api/v1/pipelines?state=aborted&limit=1"))["next"]
    pages = {"overview": "/", "passed runs": "/?state=success", "a day": f"/?day={yesterday}"}
    pages |= {"an entry": f"{large}/entries/{failed['entry']}"} | both
    lists = both | {
        "pipelines": "/pipelines",
        "oldest pipelines": f"/pipelines?after={oldest}",
        "passed pipelines": "/pipelines?state=success",
        "branch's pipelines": f"/pipelines?change={history.BRANCH}",
        "platforms": "/platforms",
        "failures": f"{large}/failures",
        "an entry's tests": f"{large}/entries/{failed['entry']}/tests",
        "end of a log": f"{large}/jobs/{history.FAILED_JOB}/log",
    }
    return {f"page: {name}": path for name, path in pages.items()} | {
        f"API: {name}": f"/api/v1{path}{'&' if '?' in path else '?'}limit=200" for name, path in lists.items()
    }


def _peak_for_log(server: Server, size: int) -> float:
    """Write a log of this size for a job, download it, and return the server's peak memory in MiB."""
    log = server.home / "jobs" / history.FAILED_JOB / "job.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    block = (
        f"{_SECRET}\n{'tests/test_model.py::test_case PASSED' * 2:<99}\n".encode().ljust(1_000, b".") * 1_000
    )
    with log.open("wb") as file:
        file.writelines([block] * (size // len(block)))
    start, received = time.perf_counter(), 0
    response = server.get(f"/pipelines/{history.LARGE}/jobs/{history.FAILED_JOB}/log.txt")
    while chunk := response.read(len(block)):
        if _SECRET.encode() in chunk:
            raise SystemExit("the log was sent with its secret")
        received += len(chunk)
    if received != size:
        raise SystemExit(f"{received} of the log's {size} bytes came")
    peak = server.peak_megabytes()
    print(f"a log of {size / 1e6:,.0f} MB: {time.perf_counter() - start:.1f} s, peak memory {peak:.0f} MiB")
    return peak


def _measure(large: Server, small: Server) -> bool:
    # Measured first, because the pages' own peak memory could hide the log's.
    memory = _peak_for_log(large, LOG_BYTES) / _peak_for_log(small, LOG_BYTES // SMALLER)
    print(f"memory over the baseline: {memory:.2f} (at most {MAX_MEMORY_OVER_BASELINE})\n")
    print(f"The median of {REQUESTS} requests, and the server's mean CPU time, which load affects less:")
    print(f"{'':<32}{'ms':>7}{'baseline':>10}{'ratio':>7}{'CPU ms':>8}")
    slowest = 0.0
    for (name, path), baseline in zip(_addresses(large).items(), _addresses(small).values(), strict=True):
        before = large.cpu_milliseconds()
        pairs = [(large.milliseconds(path), small.milliseconds(baseline)) for _ in range(REQUESTS)]
        cpu = (large.cpu_milliseconds() - before) / REQUESTS
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        print(f"{name:<32}{ours:>7.0f}{theirs:>10.0f}{ours / theirs:>7.2f}{cpu:>8.0f}")
        slowest = max(slowest, ours)
    print(f"\nslowest: {slowest:.0f} ms (the target is under {MAX_MILLISECONDS})")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    return slowest < MAX_MILLISECONDS and memory <= MAX_MEMORY_OVER_BASELINE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder that keeps SQLite's files for the next run")
    parser.add_argument("--database", choices=("sqlite", "postgresql"), default="sqlite")
    options = parser.parse_args()
    stop_cleanly_on_sigterm()
    with ExitStack() as running:
        root = (options.keep or Path(running.enter_context(tempfile.TemporaryDirectory()))).absolute()
        servers = []
        for name, results in (("large", RESULTS), ("small", RESULTS // SMALLER)):
            url = running.enter_context(Cluster()).url if options.database == "postgresql" else None
            servers.append(running.enter_context(_serve(root / name, url, results)))
        return 0 if _measure(*servers) else 1


if __name__ == "__main__":
    sys.exit(main())
