"""The settings, the home, git, the GPUs and the local executor; and the command as a whole."""

import os
import sys
import venv

import pytest

from bot.cli.main import main
from tests.bot.cli.doctor.conftest import TABLE
from tests.fakes.gpus import H100
from tests.pipelines.worker.job_harness import write


def test_without_settings_all_is_well_and_nothing_is_contacted_or_made(doctor, contacted, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    report = doctor()

    assert (report.status, report.faults, contacted) == (0, [], [])
    assert sorted(tmp_path.rglob("*")) == before
    checks = ["settings", "home", "database", "git", "gpus", "github", "checkout", "executor"]
    assert [found["check"] for found in report.findings] == checks
    assert "stagebot init" in report.with_state("ok", "checkout")[0]


def test_the_text_gives_each_fix_under_its_finding_and_counts_them(doctor, configure, capsys):
    configure(EXECUTER="local")

    assert main(["doctor"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split(maxsplit=2) == [
        "warning",
        "settings",
        "STAGEBOT_EXECUTER is no setting, and is ignored",
    ]
    assert lines[1].strip() == "Did you mean STAGEBOT_EXECUTOR?"
    assert lines[-1] == "0 errors, 1 warning, 0 unverified"


def test_every_wrong_setting_is_named_and_the_checks_go_on(doctor, configure):
    configure(MAX_JOBS="many", BRANCHES="{", EXECUTOR="cloud", PUBLIC_URL="ci.example.org")
    report = doctor()

    assert report.status == 2
    named = {text.split()[0].rstrip(":") for text in report.with_state("error", "settings")}
    assert named == {f"STAGEBOT_{name}" for name in ("MAX_JOBS", "BRANCHES", "EXECUTOR", "PUBLIC_URL")}
    assert report.with_state("ok", "executor")
    assert os.environ["STAGEBOT_MAX_JOBS"] == "many"


def test_all_that_keeps_the_service_from_starting_is_named_at_once(doctor, configure, contacted, closed_port):
    configure(GITHUB_APP_ID="1", GITHUB_API_URL=f"http://{closed_port}", EXECUTOR="jenkins")
    report = doctor()

    errors = "\n".join(report.with_state("error", "settings"))
    for expected in ("JENKINS_URL", "WEBHOOK_SECRET", "REPOSITORIES", "App's id and its private key"):
        assert expected in errors
    assert (report.status, contacted) == (2, [])
    assert report.with_state("unverified", "github") and report.with_state("unverified", "executor")


def test_a_home_that_cannot_be_made_is_an_error(doctor, configure, tmp_path):
    (tmp_path / "file").touch()
    configure(HOME=tmp_path / "file/home")
    report = doctor()

    assert report.status == 1
    assert "file is not a folder" in report.with_state("error", "home")[0]
    assert "file is not a folder" in report.with_state("error", "database")[0]


@pytest.mark.parametrize(
    ("script", "state", "expected"),
    [
        ("echo git version 2.30.9", "error", "too old -> Install git 2.31"),
        ("echo 'git version 2.31.0 (Apple Git-1)'", "ok", "2.31.0"),
        ("echo git version 3.0.0", "ok", "3.0.0"),
        ("echo something else", "unverified", "something else"),
        ("exit 1", "error", "does not run"),
    ],
)
def test_git_must_be_new_enough(doctor, tmp_path, script, state, expected):
    (tmp_path / "bin/git").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "bin/git").chmod(0o755)

    assert expected in doctor().with_state(state, "git")[0]


def test_missing_programs_are_named_and_a_missing_gpu_is_no_fault(doctor, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "nowhere"))
    report = doctor()

    assert [text.split(" on the PATH")[0] for text in report.faults] == [
        "there is no git",
        "there is no bash",
    ]
    assert "only CPU stages" in report.with_state("ok", "gpus")[0]


@pytest.mark.parametrize(
    ("visible", "state", "expected"),
    [
        (None, "ok", "2 x NVIDIA H100 80GB HBM3, SM 90"),
        ("1", "ok", "1 x NVIDIA H100"),
        ("", "ok", "hides all"),
        ("0,2", "warning", "CUDA_VISIBLE_DEVICES is 0,2, of which CUDA can use 1"),
    ],
)
def test_the_usable_gpus_are_listed(doctor, gpus, monkeypatch, visible, state, expected):
    gpus.install(H100, H100)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    assert expected in doctor().with_state(state, "gpus")[0]


def test_a_broken_driver_is_an_error(doctor, gpus):
    gpus.break_driver()
    report = doctor()

    assert report.status == 1
    assert "version mismatch -> Repair" in report.with_state("error", "gpus")[0]


def test_a_checkouts_stages_that_cannot_run_here_are_named_but_no_fault(doctor, checkout):
    (checkout / "test_lists/stages.yml").write_text(TABLE.replace(", optional: true", ""))
    report = doctor()

    assert report.status == 0
    assert "2 of 3 stages can run" in report.with_state("ok", "executor")[1]
    assert "B200-Tests cannot run: this machine has no SM 100 GPU" in report.with_state("ok", "executor")[2]


def test_a_broken_stage_table_is_named_with_its_line(doctor, checkout):
    (checkout / "test_lists/stages.yml").write_text(TABLE.replace("platform: cpu", "platform: cup"))

    assert "stages.yml:7: unknown platform 'cup'" in doctor().with_state("error", "checkout")[0]


def test_a_list_or_waiver_that_would_block_a_run_is_named(doctor, checkout):
    files = {"stages.yml": TABLE, "test-db/a.yml": "a: [", "waives.txt": "a.py SKIP expires=soon"}
    write(checkout / "test_lists", files)

    in_list, in_waivers = doctor().with_state("error", "checkout")
    assert "test-db/a.yml:" in in_list and "waives.txt:1" in in_waivers


@pytest.mark.parametrize(
    ("keys", "state", "text"),
    [
        (f"python: {sys.executable}", "ok", "can run pytest"),
        ("python: gone/bin/python", "error", "gone/bin/python does not exist"),
        ("python: gone/bin/python, setup: make", "unverified", "the set-up lets gone/bin/python"),
        ("python: bare/bin/python", "error", "install 'pytest>=8'"),
        ("python: test_lists/stages.yml", "error", "-m pytest --version"),
    ],
    ids=["fit", "missing", "made by the set-up", "without pytest", "no program"],
)
def test_a_stages_interpreter_is_tried(doctor, checkout, monkeypatch, keys, state, text):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(checkout / "bare", symlinks=True)
    table = TABLE.replace('cpu, run: "true"', f"cpu, list: l0, {keys}")
    (checkout / "test_lists/stages.yml").write_text(table)

    assert text in doctor().with_state(state, "checkout")[-1]


def test_a_check_that_breaks_hides_secrets_and_stops_no_other(doctor, configure, monkeypatch, capsys):
    def check_git():
        raise RuntimeError("it was a-long-page-token\x1b[2J\nand more")
        yield

    configure(PAGE_TOKEN="a-long-page-token")
    monkeypatch.setattr("bot.cli.doctor.machine.check_git", check_git)

    assert main(["doctor"]) == 1
    output = capsys.readouterr().out
    assert "the check broke off: RuntimeError: it was *** and more" in output
    assert "jobs run on this machine" in output
