"""stagebot, installed into an empty environment and used far from its sources."""

import json

import pytest

pytestmark = pytest.mark.slow


def install(shell, clone, requirements):
    """Give the environment's `stagebot`."""
    shell("python3 -m venv env", clone.parent)
    shell(f"env/bin/pip install -q --constraint stagebot/constraints.txt {requirements}", clone.parent)
    return clone.parent / "env/bin/stagebot"


def outcomes(report):
    return {test["id"]: test["outcome"] for stage in json.loads(report)["stages"] for test in stage["tests"]}


def build_wheel(shell, clone):
    shell("python3 -m venv builder && builder/bin/pip wheel -q --no-deps ./stagebot", clone.parent)
    (wheel,) = clone.parent.glob("*.whl")
    return wheel


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_base_install_tests_another_project(source, clone, their_project, shell):
    stagebot = install(
        shell, clone, build_wheel(shell, clone) if source == "wheel" else f"git+file://{clone}"
    )
    shell("rm -rf stagebot", clone.parent)
    (site,) = stagebot.parents[1].glob("lib/python*/site-packages")
    assert [name for name in ("torch", "triton", "numpy") if (site / name).exists()] == []
    assert list(site.glob("stagebot-*.dist-info/licenses/LICENSE"))
    assert list(site.glob("pipelines/**/Jenkinsfile"))
    assert list(site.glob("bot/**/templates/*.html"))

    shell(f"{stagebot} init", their_project)
    assert list(outcomes(shell(f"{stagebot} run --json", their_project)).values()) == ["passed"]

    (their_project / "src/halves/__init__.py").write_text("def half(number):\n    return number / 3\n")
    ((test, outcome),) = outcomes(shell(f"{stagebot} run --json", their_project, status=1)).items()
    assert test.endswith("test_half.py::test_half")
    assert outcome == "failed"


def test_the_wheel_runs_the_main_job(clone, shell):
    stagebot = install(shell, clone, f"'{build_wheel(shell, clone)}[engine,visual]' build 'setuptools>=77'")

    report = shell(f"{stagebot} run --json", clone)

    states = {stage["name"]: stage["state"] for stage in json.loads(report)["stages"]}
    assert {state for name, state in states.items() if name.startswith("CPU-")} == {"passed"}
    assert outcomes(report)["engine/test_nemotron_fp8.py::test_probe[cpu]"] == "passed"
