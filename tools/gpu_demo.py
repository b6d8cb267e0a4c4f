"""From a signed `/bot run` to a verdict on this machine's GPU: `python -m tools.gpu_demo`.

A real `stagebot serve` tests this project's own files, which a fake GitHub holds. Both stay on loopback.
The jobs run in the sandbox if this machine allows one, and the last line says whether they did.
"""

import argparse
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests
import yaml

from pipelines.executors.sandbox import Sandbox
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.protocol.codec import read_report
from pipelines.worker.workspace.visible_gpus import visible_gpus
from tests.fakes.github import FakeGitHub

ROOT = Path(__file__).parents[1]
REPOSITORY = "org/stagebot"
STAGE_TABLE = "test_lists/stages.yml"
WAIVERS = "test_lists/waives.txt"
CPU_LIST = "test_lists/test-db/l0_cpu.yml"
# For a rehearsal on CPU-PyTorch, whose whole list takes too long.
ONE_CPU_SUITE = "version: 0.0.1\nl0_cpu:\n- tests: ['engine/models/test_nemotron_fp8.py -m \"not gpu\"']\n"
BUILD_STAGE = "CPU-Build"
LINEAR_LAYERS = "engine/layers/linear_formats.py"
# The calls there that turn activations into FP8 codes.
QUANTIZE_ON_GPU = "apply_activation(x, Activation.NONE, self.input_scale, self.sm)"
QUANTIZE_ON_CPU = "to_fp8(x, self.input_scale)"

VERDICT = re.compile(r"completed with state\W+([A-Z]+)")


class DemoFailed(Exception):
    pass


def gpu_sm():
    sm = max((gpu.sm for gpu in visible_gpus(os.environ)), default=0)
    if sm < 89:
        raise DemoFailed("found no GPU of SM 89 or later, which FP8 needs; --stage CPU-PyTorch needs none")
    return sm


def project_files(scratch):
    """Return the work tree's files that git does not ignore, even where this is no git checkout."""
    git_dir = ROOT / ".git"
    if not git_dir.exists():
        git_dir = scratch / "empty.git"
        subprocess.run(["git", "init", "--quiet", "--bare", git_dir], check=True)
    command = ["git", f"--git-dir={git_dir}", "--work-tree=.", "ls-files", "-zco", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return {name: ROOT / name for name in names if (ROOT / name).is_file()}


def cut_stage_table(stage_name):
    """Return a table of the build and one stage, fitted to this machine, and that stage's SM or None."""
    table = yaml.safe_load((ROOT / STAGE_TABLE).read_text())
    stages = {stage["name"]: stage for stage in table["stages"]}
    if stage_name not in stages:
        raise DemoFailed(f"{STAGE_TABLE} has no stage {stage_name}; it has {', '.join(stages)}")
    stage = stages[stage_name]
    # Fail-fast would end the other shards, before all their failures are known.
    stage.pop("shards", None)
    table["stages"] = [stages[BUILD_STAGE], stage]
    platform = table["platforms"][stage["platform"]] or {}
    if "sm" in platform:
        platform["sm"] = gpu_sm()
    return yaml.safe_dump(table, sort_keys=False), platform.get("sm")


def broken_scale(call):
    text = (ROOT / LINEAR_LAYERS).read_text()
    if text.count(call) != 1:
        raise DemoFailed(f"{LINEAR_LAYERS} no longer holds `{call}` once; update {__file__}")
    return {LINEAR_LAYERS: text.replace(call, call.replace("input_scale", "input_scale * 2"))}


def waivers(scope, tests):
    lines = [f"{scope}{test} SKIP (the FP8 scale is wrong)" for test in tests]
    return {WAIVERS: "\n".join([*(ROOT / WAIVERS).read_text().splitlines(), *lines, ""])}


class Service:
    def __init__(self, process, port, home, timeout):
        self._home = home
        self._process = process
        self._url = f"http://127.0.0.1:{port}"
        self._timeout = timeout
        self._http = requests.Session()
        # A proxy would not find this machine's loopback.
        self._http.trust_env = False

    def is_healthy(self):
        with suppress(requests.RequestException):
            return self._http.get(f"{self._url}/healthz", timeout=10).ok
        return False

    def jobs(self):
        return set(self._home.glob("jobs/*"))

    def deliver(self, headers, body):
        answer = self._http.post(f"{self._url}/webhook", data=body, headers=headers, timeout=10)
        if not answer.ok:
            raise DemoFailed(f"a webhook was answered with {answer.status_code}: {answer.text}")

    def wait_for(self, what, condition, seconds=None):
        seconds = seconds or self._timeout
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            if self._process.poll() is not None:
                raise DemoFailed(f"the service ended with status {self._process.returncode} before {what}")
            if time.monotonic() > deadline:
                raise DemoFailed(f"waited {seconds} s for {what}")
            time.sleep(0.1)
        return found


@contextmanager
def serving(github, home, timeout, *, sandboxed):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Settings of a real installation must not reach this one.
    environment = {
        name: value for name, value in os.environ.items() if not name.upper().startswith("STAGEBOT_")
    }
    environment |= {
        "STAGEBOT_HOME": str(home),
        "STAGEBOT_WEBHOOK_SECRET": github.secret,
        "STAGEBOT_REPOSITORIES": REPOSITORY,
        "STAGEBOT_GITHUB_TOKEN": github.token,
        "STAGEBOT_GITHUB_API_URL": github.api_url,
        "STAGEBOT_SANDBOX": "on" if sandboxed else "off",
        "STAGEBOT_POST_MERGE_BRANCHES": "none",
        # The planted bug is no flake, and each retry would start torch again.
        "STAGEBOT_RETRY_MINUTES": "0",
        "no_proxy": "127.0.0.1," + os.environ.get("no_proxy", ""),
    }
    # In a session of its own it survives Ctrl-C, and can still stop its jobs.
    process = subprocess.Popen(
        [sys.executable, "-m", "bot", "serve", "--port", str(port)],
        cwd=ROOT,
        env=environment,
        start_new_session=True,
    )
    try:
        service = Service(process, port, home, timeout)
        service.wait_for("it became healthy", service.is_healthy)
        github.deliver = service.deliver
        yield service
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()


def run(service, pr, title, expected):
    """Comment `/bot run`, check the verdict and the status, and return the failed tests."""
    print(f"\n=== {title}\n\nmaintainer: /bot run")
    started, earlier, earlier_jobs = time.monotonic(), len(pr.replies), service.jobs()

    def find_verdict():
        return next(filter(VERDICT.search, pr.replies[earlier:]), None)

    try:
        pr.comment("/bot run")
        service.wait_for("a reply", lambda: pr.replies[earlier:], 120)
        if "triggered by Bot" not in pr.replies[earlier]:
            raise DemoFailed("the command was refused")
        verdict = service.wait_for("a verdict", find_verdict)
        service.wait_for("a final status", lambda: pr.status and pr.status.state != "pending", 30)
    except BaseException:
        # Jobs outlive the service, so that a restart can pick them up.
        with suppress(DemoFailed, requests.RequestException):
            pr.comment("/bot kill")
            service.wait_for("the jobs to stop", find_verdict, 30)
        raise
    finally:
        for reply in pr.replies[earlier:]:
            print(f"\nstagebot: {reply}")
    seconds = time.monotonic() - started
    print(f"\nstatus of {pr.head[:7]} after {seconds:.0f} s: {pr.status.state} ({pr.status.description})")
    found = (VERDICT.search(verdict)[1], pr.status.state)
    if found != (expected.upper(), expected):
        raise DemoFailed(f"expected {expected}, but the reply says {found[0]} and the status {found[1]}")
    # A reply names only some of many failures, so take them from the jobs' reports.
    reports = filter(None, map(read_report, service.jobs() - earlier_jobs))
    tests = (test for report in reports for entry in report.entries for test in entry.tests)
    failed = sorted({test.id for test in tests if test.outcome == "failed"})
    if expected == "failure" and not any(test in verdict for test in failed):
        raise DemoFailed("the reply names no failed test")
    return failed


def converse(service, repo, sm):
    broken = broken_scale(QUANTIZE_ON_GPU if sm else QUANTIZE_ON_CPU)
    pr = repo.open_pull_request({"NOTES.md": "A harmless change.\n"})
    run(service, pr, "1. A sound change passes", "success")

    pr.push(broken)
    failed = run(service, pr, "2. A wrong FP8 scale fails, and the reply names the tests", "failure")

    other = 90 if sm == 120 else 120
    pr.push(waivers(f"full:sm{other}/", failed))
    still_failed = run(service, pr, f"3. A waiver for sm{other} does not excuse them", "failure")
    if not set(failed) <= set(still_failed):
        raise DemoFailed(f"expected {failed} to fail again, but these did: {still_failed}")

    pr.push(waivers(f"full:sm{sm}/" if sm else "", failed))
    run(service, pr, f"4. A waiver for {f'sm{sm}' if sm else 'every platform'} does", "success")


def main():
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_demo", description=__doc__)
    parser.add_argument("--stage", default="H100-PyTorch", help="%(default)s, or CPU-PyTorch to rehearse")
    parser.add_argument(
        "--timeout", type=int, default=600, help="seconds for each run (default: %(default)s)"
    )
    parser.add_argument("--no-sandbox", action="store_true", help="run the jobs unconfined")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        table, sm = cut_stage_table(options.stage)
        with (
            tempfile.TemporaryDirectory(prefix="stagebot-demo-") as folder,
            FakeGitHub(Path(folder, "github")) as github,
        ):
            repo = github.create_repository(
                REPOSITORY, project_files(Path(folder)) | {STAGE_TABLE: table, CPU_LIST: ONE_CPU_SUITE}
            )
            home = Path(folder, "home")
            problem = "--no-sandbox was given" if options.no_sandbox else Sandbox(home).problem(os.environ)
            where = f"without a sandbox, since {problem}" if problem else "in the sandbox"
            print(f"The jobs run {where}.")
            with serving(github, home, options.timeout, sandboxed=not problem) as service:
                converse(service, repo, sm)
            reports = filter(None, map(read_report, (home / "jobs").iterdir()))
            if {report.machine.sandboxed for report in reports if report.complete} != {not problem}:
                raise DemoFailed(f"not every job ran {where}")
    except (DemoFailed, InfrastructureError, requests.RequestException) as failure:
        sys.exit(f"\nThe demo failed: {failure}")
    except KeyboardInterrupt:
        sys.exit("\nThe demo was stopped.")
    print(f"\nAll four verdicts were as expected, {where}.")


if __name__ == "__main__":
    main()
