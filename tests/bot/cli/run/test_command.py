"""The pull request commands in a terminal, as real processes."""

import os
import signal
from xml.etree import ElementTree

import pytest

from bot.forges.checkout import open_checkout
from tests.bot import project
from tests.bot.cli.checkout import Checkout, actions_of, outcomes_of
from tests.bot.project import BROKEN, CPU_LIST, TABLE, edit, listing
from tests.bot.service_harness import wait_until
from tests.fakes.gpus import FakeGpus
from tests.pipelines.worker.job_harness import QUICK_PYTEST

FILES = project.FILES | {"pytest.ini": QUICK_PYTEST}
CPU_ONLY = "version: 1\nplatforms: {cpu: {}}\nstages:\n  - {name: CPU-PyTorch, platform: cpu, list: l0_cpu}\n"
SMALL = {TABLE: CPU_ONLY} | {
    name: FILES[name] for name in (CPU_LIST, "pytest.ini", "lib/core.py", "tests/test_core.py")
}


@pytest.fixture(autouse=True)
def no_gpu(tmp_path, monkeypatch):
    FakeGpus(tmp_path / "bin", monkeypatch)


def test_the_main_job_passes_reuses_and_names_a_break_without_touching_the_index(tmp_path):
    checkout = Checkout(tmp_path, FILES)
    first = checkout.json("run", status=0)
    assert first["gate"] == "pending"
    assert {stage["name"]: stage["state"] for stage in first["stages"]} == {
        **dict.fromkeys(["CPU-Build", "CPU-Sanity", "CPU-PyTorch-1"], "passed"),
        **dict.fromkeys(["H100-PyTorch-1", "H100-PyTorch-2", "H100-Triton-1"], "not_run"),
    }
    assert actions_of(checkout.json("run", status=0)) == {"reused"}

    checkout.write({"lib/core.py": BROKEN, "untracked.txt": ""})
    before = checkout.git("status", "--porcelain"), checkout.git("for-each-ref")
    broken = checkout.stagebot("run", "--junit", "out/report.xml")
    assert broken.returncode == 1
    assert "test_core.py::test_it\n    AssertionError: it broke" in broken.stdout
    assert "this_change" in broken.stdout
    (failure,) = ElementTree.parse(checkout.path / "out/report.xml").findall(".//testcase[failure]")
    assert failure.get("name") == "test_it"
    assert (
        checkout.git("status", "--porcelain").replace("?? out/\n", ""),
        checkout.git("for-each-ref"),
    ) == before

    refused = checkout.stagebot("run", "--gpu-type", "H100")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "`H100-PyTorch` was asked for and cannot run" in refused.stderr


def test_a_piped_run_prints_plain_progress_and_leaves_the_database_in_one_file(tmp_path):
    checkout = Checkout(tmp_path, SMALL)
    plain = checkout.stagebot("run", FORCE_COLOR="", TTY_COMPATIBLE="")
    assert "CPU-PyTorch-1: running" in plain.stderr and "\x1b[" not in plain.stderr
    assert [path.name for path in checkout.home.glob("stagebot.db*")] == ["stagebot.db"]


@pytest.mark.parametrize("default", ["trunk", "release/1"])
def test_a_default_branch_of_another_name_is_the_base(tmp_path, default):
    checkout = Checkout(tmp_path, SMALL)
    checkout.git("branch", "--move", default)
    assert open_checkout(checkout.path, base=None).on_base

    checkout.branch("first", edit("core"))
    checkout.branch("second", {})
    forge = open_checkout(checkout.path, base=None)
    assert (forge.base_branch, forge.base_tip) == (default, checkout.git("rev-parse", default).strip())


@pytest.mark.slow
def test_a_failure_with_nothing_to_compare_it_with_says_so(tmp_path):
    checkout = Checkout(tmp_path, SMALL | {"lib/core.py": BROKEN})
    assert "is itself the base (main)" in checkout.stagebot("run").stderr

    checkout.git("update-ref", "-d", "HEAD")
    assert "no commit yet" in checkout.stagebot("run").stderr


def test_a_branch_is_a_pull_request_that_reuses_only_its_bases_results(tmp_path):
    checkout = Checkout(tmp_path, SMALL)
    assert checkout.json("status", status=1) == {"pipeline": None, "gate": "pending", "stages": []}
    assert checkout.json("run", status=0)["gate"] == "success"

    checkout.branch("same", {})
    assert actions_of(checkout.json("plan", status=0)) == {"reused"}
    checkout.commit(edit("core"))
    checkout.json("run", status=0)
    checkout.git("switch", "--quiet", "--detach")
    plan = checkout.json("plan", status=0)
    assert plan["stages"][0]["entries"][0]["why"] == "lib/core.py changed"

    assert checkout.json("run", "--no-such-flag", status=2).keys() == {"error"}
    assert checkout.json("reuse-pipeline", status=2).keys() == {"error"}
    assert checkout.json("skip", "--comment", "it's fine", status=0)["gate"] == "success"
    assert checkout.stagebot("status").returncode == 0


def test_the_checkouts_own_code_is_tested_and_no_secret_reaches_it(tmp_path):
    test = "import os, bot, pipelines\ndef test_it():\n    assert bot.MINE and pipelines.MINE\n"
    test += "    assert 'hunter2hunter2' not in str(os.environ)\n    print('all my output')\n"
    mine = {f"{name}/__init__.py": "MINE = True\n" for name in ("bot", "pipelines")}
    checkout = Checkout(tmp_path, SMALL | mine | {"tests/test_core.py": test})
    done = checkout.stagebot(
        "run", "--detailed-log", STAGEBOT_GITHUB_TOKEN="hunter2hunter2", COPY="hunter2hunter2"
    )
    assert done.returncode == 0
    assert "all my output" in done.stderr


def test_an_upgraded_package_is_no_stale_pass(tmp_path):
    checkout = Checkout(tmp_path, SMALL)
    metadata = tmp_path / "site" / "dependency-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: dependency\nVersion: 1.0\n")
    path = os.pathsep.join(filter(None, [str(metadata.parent), os.environ.get("PYTHONPATH")]))
    checkout.json("run", status=0, PYTHONPATH=path)

    (metadata / "METADATA").write_text("Name: dependency\nVersion: 2.0\n")
    metadata.rename(metadata.with_name("dependency-2.0.dist-info"))
    assert actions_of(checkout.json("plan", status=0, PYTHONPATH=path)) == {"run"}


def test_uncommitted_changes_in_a_submodule_are_refused_not_left_out(tmp_path):
    checkout = Checkout(tmp_path, SMALL)
    (tmp_path / "other").mkdir()
    other = Checkout(tmp_path / "other", {"kernel.py": ""})
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", str(other.path), "third party")
    checkout.commit({"third party/__pycache__/kernel.pyc": ""})
    assert checkout.json("skip", "--comment", "x", status=0)["gate"] == "success"

    checkout.write({"third party/kernel.py": BROKEN})
    assert "third party" in checkout.json("status", status=2)["error"]
    checkout.git("-C", "third party", "mv", "kernel.py", "new.py")
    checkout.git("-C", "third party", "commit", "--all", "--message", "A change")
    assert checkout.json("status", status=1)["gate"] == "pending"

    checkout.write({"third party/untracked.py": ""})
    assert "uncommitted changes" in checkout.json("run", status=2)["error"]
    checkout.json("plan", "--commit", "HEAD", status=0)
    checkout.json("kill", status=0)


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_stopping_a_run_ends_its_tests_and_keeps_what_has_passed(tmp_path, how):
    pid_file = tmp_path / "pid"
    hang = (
        f"import os, time\ndef test_it():\n    open({str(pid_file)!r}, 'w').write(str(os.getpid()))\n "
        "   time.sleep(600)\n"
    )
    lists = {CPU_LIST: listing("l0_cpu", ({}, ["test_core.py", "test_hang.py"]))}
    checkout = Checkout(tmp_path, SMALL | lists | {"tests/test_hang.py": hang})
    run = checkout.start("run")
    pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text()))
    if how == "kill":
        assert "Successfully killed" in checkout.stagebot("kill").stdout
    else:
        run.send_signal(signal.SIGINT)

    assert "completed with state ABORTED" in run.communicate(timeout=60)[0]
    assert run.returncode == (1 if how == "kill" else 130)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    entries = checkout.json("plan", status=0)["stages"][0]["entries"]
    assert [entry["action"] for entry in entries] == ["reused", "run"]


def test_a_run_whose_terminal_died_is_adopted_by_the_next(tmp_path):
    log, go = tmp_path / "runs", tmp_path / "go"
    test = f"import os, time\ndef test_it():\n    open({str(log)!r}, 'a').write('x')\n"
    test += f"    while not os.path.exists({str(go)!r}):\n        time.sleep(0.05)\n"
    checkout = Checkout(tmp_path, SMALL | {"tests/test_core.py": test})
    run = checkout.start("run")
    wait_until(log.exists)
    run.kill()
    run.communicate()
    go.touch()
    assert outcomes_of(checkout.json("run", status=0)) == {"test_core.py::test_it": ("passed", None)}
    assert log.read_text() == "x"


@pytest.mark.parametrize(
    ("words", "variables", "expected"),
    [
        (["rnu"], {}, "Did you mean `stagebot run`?"),
        (["run", "--stage-list", "CPU-Pytorch"], {}, "Did you mean `CPU-PyTorch`?"),
        (["run", "--base", "nowhere"], {}, "--base nowhere"),
        (["run"], {"STAGEBOT_REUSE_DAYS": "soon"}, "STAGEBOT_REUSE_DAYS"),
        (
            ["serve"],
            {"STAGEBOT_GITHUB_TOKEN": "t", "STAGEBOT_REPOSITORIES": "a/b"},
            "STAGEBOT_WEBHOOK_SECRET",
        ),
    ],
)
def test_a_wrong_call_or_setting_exits_2_and_says_why(tmp_path, words, variables, expected):
    done = Checkout(tmp_path, SMALL).stagebot(*words, **variables)
    assert (done.returncode, done.stdout) == (2, "")
    assert expected in done.stderr


def test_a_junit_report_that_git_does_not_ignore_is_no_change(tmp_path):
    checkout = Checkout(tmp_path, SMALL)
    first = checkout.json("run", "--junit", "report.xml", status=0)
    assert (checkout.path / "report.xml").exists()
    assert checkout.json("plan", status=0)["commit"] == first["commit"]

    checkout.write({"report.xml": "<testsuites/>"})
    assert checkout.json("plan", status=0)["commit"] != first["commit"]


def test_only_a_run_is_refused_under_jenkins_and_no_debt_is_promised(tmp_path):
    checkout = Checkout(tmp_path, SMALL)
    assert "STAGEBOT_EXECUTOR=local" in checkout.json("run", status=2, STAGEBOT_EXECUTOR="jenkins")["error"]
    skipped = checkout.stagebot("skip", "--comment", "x", STAGEBOT_EXECUTOR="jenkins")
    assert "This goes untested:" in skipped.stdout
