"""The real Jenkinsfile in Groovy, with the real agent code and worker. Docker is a stand-in."""

import contextlib
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

from pipelines.executors.jenkins.http_client import JenkinsClient
from pipelines.executors.jenkins.job_definition import install
from tests.bot.project import BROKEN, FILES
from tests.fakes.github import FakeGitHub
from tests.fakes.gpus import B200, H100
from tests.fakes.jenkins.model import Job
from tests.pipelines.worker.job_harness import JobHarness, git, is_running, wait_for

pytestmark = pytest.mark.slow

AWKWARD = """$(touch "$NOTES/injected") `touch "$NOTES/injected"` '; ${HOME} $$ é"""


@pytest.fixture
def harness(tmp_path, monkeypatch, controller):
    with contextlib.closing(JobHarness(tmp_path, monkeypatch, controller.executor)) as harness:
        yield harness


@pytest.fixture
def docker(tmp_path, monkeypatch):
    """Gives a function that lists the containers, as files with the arguments that each was started with."""
    folder = tmp_path / "docker"
    (folder / "containers").mkdir(parents=True)
    script = Path(__file__).parents[3] / "fakes/jenkins/docker.py"
    (folder / "docker").write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "{script}" "{folder}" "$@"\n')
    (folder / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return lambda: list((folder / "containers").iterdir())


def leftovers(tmp_path):
    return list((tmp_path / "jenkins").glob("*/work space*/build-*"))


def test_a_build_tests_the_exact_commit_publishes_junit_and_cleans_up(harness, controller, tmp_path):
    cases = "import pytest\n@pytest.mark.parametrize('n', range(3000))\ndef test_a(n): pass\n"
    harness.commit({"tests/test_a.py": cases + "def test_b(): assert False"})
    pinned = harness.head
    harness.commit({"tests/test_a.py": "def test_b(): pass"})
    entries = [f"test_a.py::test_a[{number}]" for number in range(3000)]
    # This brings the parameters near their limit, at which a shell must still start.
    ballast = (random.Random(1).randbytes(620_000).hex(),)
    fields = {"commit": pinned, "stage": AWKWARD, "id": f"-{AWKWARD[:8]}"}
    job = harness.run(*entries, "test_a.py::test_b", unexcused=ballast, **fields)
    build = controller.build_of(job.report.job)

    assert [entry.outcome for entry in job.report.entries] == ["passed"] * 3000 + ["failed"]
    assert (build.result, len(build.junit), build.display_name) == ("UNSTABLE", 3001, f"#1 {AWKWARD}")
    assert build.parameters["STAGEBOT_PART_11"]
    assert AWKWARD in job.log and AWKWARD.encode() in build.console
    assert all(f"'{script}'" in build.job.script for script in build.scripts)
    assert not list(harness.notes.iterdir()) and not leftovers(tmp_path)


def test_a_build_records_what_it_reads_and_the_agents_variables(harness):
    harness.commit({"read.txt": "", "unread.txt": ""})
    job = harness.run(run="cat read*.txt")

    assert job.recorded("CPU-Build", "read") == {"read.txt"} and not job.recorded("CPU-Build", "incomplete")
    variables = job.recorded("CPU-Build", "environment")
    assert "PATH" in variables and "BUILD_NUMBER" not in variables


def test_a_label_with_no_agent_fails_in_time_and_a_job_may_run_for_longer(harness, controller):
    controller.agents.clear()
    controller.add_agent("built-in", "gpu")
    controller.add_agent("master", "gpu")
    controller.add_agent("cpu-1", "cpu")
    harness.executor = controller.executor(harness.home, queue_seconds=2)
    running = harness.start(run=harness.hold("gate"), label="cpu")
    wait_for(lambda: harness.state(running) == "running")
    report = harness.run(run="true", label="gpu").report
    harness.release("gate")

    assert report.error == "no agent with the label (!built-in && !master) && (gpu) was free within 2 seconds"
    assert report.infrastructure
    assert harness.finish(running).report.complete


def test_jobs_stay_on_the_installed_agents_and_can_be_killed_while_they_wait(harness, controller):
    login = {"url": controller.url, "user": controller.user, "token": controller.token}
    install(JenkinsClient(**login, job=controller.job), agents="fleet")
    controller.agents.clear()
    controller.add_agent("release", "linux")
    controller.add_agent("tester", "linux", "fleet")
    waiting = harness.start(run="true", label="release")

    assert harness.run(run="true", label="linux").report.machine.node == "tester"
    assert harness.state(waiting) == "queued"
    harness.executor.cancel(waiting)
    assert harness.finish(waiting).report.error == "the job was stopped"


def test_builds_that_share_an_agent_get_disjoint_gpus_and_wait_for_them(harness, gpus, controller):
    gpus.install(H100, B200, H100, H100)

    def start(name, count):
        script = f'echo "$CUDA_VISIBLE_DEVICES" | tr , " " > "$NOTES/{name}"; {harness.hold(f"{name}-gate")}'
        return harness.start(run=script, gpus=count, sm=90)

    start("two", 2), start("one", 1)
    two, one = harness.note("two"), harness.note("one")
    later, abandoned = start("later", 2), start("abandoned", 3)
    for job in (later, abandoned):
        wait_for(lambda job=job: "bundle start" in controller.build_of(job).console.decode())
    harness.executor.cancel(abandoned)
    assert harness.finish(abandoned).report.error == "the job was stopped"
    assert not (harness.notes / "later").exists()
    harness.release("two-gate")

    assert sorted(two + one) == sorted(gpus.uuids[:1] + gpus.uuids[2:])
    assert harness.note("later") == two
    assert harness.run(run='test -z "$CUDA_VISIBLE_DEVICES"').entries["CPU-Build"].outcome == "passed"


def test_a_private_repository_is_cloned_with_a_credential_that_the_job_never_sees(
    harness, controller, tmp_path, monkeypatch
):
    # A helper of the agent's own must not be given the password to keep.
    (tmp_path / "gitconfig").write_text(f"[credential]\nhelper = store --file={tmp_path}/jenkins/stored\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    with FakeGitHub(tmp_path / "github") as github, FakeGitHub(tmp_path / "elsewhere") as elsewhere:
        library = github.create_repository("org/library", {"part": "of the library"}, private=True)
        foreign = elsewhere.create_repository("org/library", {"part": ""}, private=True)
        commits = []
        for url in ("../library.git", foreign.clone_url):
            harness.commit({".gitmodules": f'[submodule "library"]\npath = library\nurl = {url}\n'})
            git(harness.repository, "update-index", "--add", "--cacheinfo", f"160000,{library.tip()},library")
            git(harness.repository, "commit", "--quiet", "--message", "Add the library")
            commits.append(git(harness.repository, "rev-parse", "HEAD"))
        project = github.create_repository("org/project", source=harness.repository, private=True)
        controller.credentials["clone"] = ("x-access-token", github.token)

        def start(credential, commit=commits[0]):
            harness.executor = controller.executor(harness.home, credential=credential)
            script = (
                'cat library/part; env; tar -cf everything -C "$WORKSPACE" --exclude everything . || true'
            )
            source = {"clone_url": project.clone_url, "commit": commit, "trusted_commit": commit}
            return harness.start(run=script, artifacts=("everything",), **source)

        started = [start("clone"), start("clone", commits[1]), start(None), start("misspelt")]
        job, *refused = map(harness.finish, started)

    assert job.report.complete and "of the library" in job.log
    files = [path for folder in (harness.home, tmp_path / "jenkins") for path in folder.rglob("*")]
    assert not any(github.token.encode() in path.read_bytes() for path in files if path.is_file())
    assert elsewhere.requests and not any("authorization" in one.headers for one in elsewhere.requests)
    assert all(one.report.infrastructure for one in refused)
    assert ["cannot get commit" in one.report.error for one in refused] == [True, True, False]
    assert "misspelt" in refused[2].report.error


def test_artifacts_reach_a_job_that_another_replica_submits_until_their_build_is_gone(
    harness, controller, tmp_path
):
    build = harness.run(run="echo built > wheel", artifacts=("wheel",)).report.job
    harness.executor = controller.executor(tmp_path / "other")
    assert "built" in harness.run(run="cat wheel", needs=(build,)).log

    controller.delete(controller.build_of(build))
    report = harness.run(run="cat wheel", needs=(build,)).report
    assert (report.error, report.infrastructure) == (f"the artifacts of job {build} are gone", True)


def test_an_abort_by_someone_else_keeps_what_is_proven_and_blames_no_test(harness, controller):
    waits = "def test_b():\n open(os.environ['NOTES'] + '/b', 'w').write('\\n')\n signal.pause()"
    harness.commit({"tests/test_a.py": f"import os, signal\ndef test_a(): pass\n{waits}"})
    job = harness.start("test_a.py::test_a", "test_a.py::test_b")
    harness.note("b")
    build = controller.build_of(job)
    controller.abort(build)
    wait_for(lambda: "finish" in build.scripts[-1] or not build.building)
    controller.abort(build)
    report = harness.finish(job).report

    assert [entry.outcome for entry in report.entries] == ["passed"]
    assert (report.error, report.infrastructure) == ("build 1 was aborted in Jenkins", True)


def test_the_next_build_clears_away_one_that_a_crash_of_jenkins_left_behind(harness, controller, tmp_path):
    job = harness.start(run='echo $$ > "$NOTES/pid"; sleep 600')
    (pid,) = harness.note("pid")
    controller.restart(crash=True)
    assert harness.finish(job).report.infrastructure
    wait_for(lambda: not controller.agents["node-1"].busy)

    assert harness.run(run="true").report.complete
    assert not is_running(pid) and not leftovers(tmp_path)


def test_the_builds_own_time_out_ends_what_the_worker_cannot(harness, controller):
    job = harness.start(run='echo $$ > "$NOTES/pid"; sleep 600', timeout_seconds=600)
    (pid,) = harness.note("pid")
    later = controller.clock() + int(controller.build_of(job).parameters["STAGEBOT_LIMIT_SECONDS"])
    controller.clock = lambda: later

    assert harness.finish(job).report.infrastructure
    assert not is_running(pid)


def test_a_job_runs_in_its_platforms_image_with_only_its_own_gpus(
    harness, docker, gpus, tmp_path, monkeypatch
):
    monkeypatch.setenv("STAGEBOT_DOCKER_OPTIONS", f"'--env=NOTES={harness.notes}'")
    gpus.install(B200, H100)
    script = 'echo "$IMAGE $CUDA_VISIBLE_DEVICES ${WORKSPACE:-unseen} $MODE $$" > "$NOTES/seen"; sleep 600'
    platform = {"image": "docker://torch:2", "gpus": 1, "sm": 90, "mounts": (str(harness.notes),)}
    job = harness.start(run=script, env={"MODE": "fast"}, debug_seconds=600, **platform)
    *seen, pid = harness.note("seen")
    (container,) = docker()
    arguments = json.loads(container.read_text())
    harness.executor.cancel(job)
    report = harness.finish(job).report

    assert seen == ["torch:2", gpus.uuids[1], "unseen", "fast"]
    assert f"--volume={harness.notes}:{harness.notes}:ro" in arguments
    assert f'--gpus="device={gpus.uuids[1]}"' in arguments
    writable = [Path(word).name for word in arguments if word.startswith("--volume") and word[-3:] != ":ro"]
    assert writable == [job, "work"]
    assert (report.error, report.infrastructure, report.machine.sm) == ("the job was stopped", False, 90)
    assert not is_running(pid) and not docker() and not leftovers(tmp_path)


def test_builds_share_compiled_kernels_only_between_equal_sources_and_report_the_same_packages(harness):
    script = 'mkdir -p "$TRITON_CACHE_DIR"; cd "$TRITON_CACHE_DIR"; echo "found [$(ls)]"; touch kernel'
    jobs = []
    for change in ({"kernel.py": "one"}, {"README.md": ""}, {"kernel.py": "two"}):
        harness.commit(change)
        jobs.append(harness.run(run=script))

    assert ["found [kernel]" in job.log for job in jobs] == [False, True, False]
    assert len({job.report.machine.software for job in jobs}) == 1 and jobs[0].report.machine.software


def test_an_agent_that_is_not_what_the_platform_says_runs_nothing(harness, tmp_path):
    platforms = [{"cpu": "s390x"}, {"mounts": (f"{tmp_path}/absent",)}]
    jobs = [harness.start(run='touch "$NOTES/ran"', **platform) for platform in platforms]
    cpu, mounts = (harness.finish(job).report for job in jobs)

    assert "s390x" in cpu.error and f"{tmp_path}/absent" in mounts.error
    assert cpu.infrastructure and mounts.infrastructure and not list(harness.notes.iterdir())


def test_debug_keeps_the_container_open_for_a_time_while_other_builds_come_and_go(harness, docker, tmp_path):
    report = harness.run(run="echo left > behind; false", image="torch:2", debug_seconds=600).report
    missing = harness.run(run="true", image="missing:1").report
    inside = subprocess.check_output(
        report.debug_command, shell=True, input="cat behind; echo $IMAGE", text=True
    )

    assert report.debug_command.startswith("docker exec -it stagebot-")
    assert report.debug_command.endswith("# on the agent node-1")
    assert inside.split() == ["left", "torch:2"]
    assert "the container did not start" in missing.error and missing.infrastructure
    (expiry,) = (tmp_path / "jenkins").glob("*/work space*/build-1/work/workspace/expires")
    expiry.write_text("0")
    wait_for(lambda: not docker() and not leftovers(tmp_path))


@pytest.mark.parametrize(("change", "result"), [({}, "SUCCESS"), ({"lib/core.py": BROKEN}, "FAILURE")])
def test_the_manuals_own_job_runs_stages_on_its_agent(harness, controller, change, result):
    manual = (Path(__file__).parents[4] / "docs/operate/jenkins.md").read_text()
    script = escape(re.search(r"```groovy\n(.*?)```", manual, re.DOTALL)[1])
    job = Job("own", f"<flow-definition><definition><script>{script}</script></definition></flow-definition>")
    harness.commit(FILES | change)
    controller.add_agent("own", "gpu-h100", GIT_URL=str(harness.repository), STAGEBOT_HOME=str(harness.home))
    del controller.agents["node-1"]
    item = controller.enqueue(job, {"STAGES": "CPU-PyTorch-1"})
    wait_for(lambda: not controller.running)

    assert item.build.result == result, item.build.console.decode()
    assert "test_it" in item.build.junit
