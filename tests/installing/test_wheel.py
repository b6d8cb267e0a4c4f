"""stagebot, installed into an environment with only what it declares, and used far from its sources."""

import json

import pytest

from tests.installing.environments import MAKE_RUN_NEEDS, make_environment

pytestmark = pytest.mark.slow


def install(shell, clone, source, needs):
    """Install stagebot into a new environment, and return the path of its command."""
    python = make_environment(clone.parent / "env", needs)
    shell(f"{python} -m pip install -q --constraint stagebot/constraints.txt '{source}'", clone.parent)
    return python.with_name("stagebot")


def outcomes(report):
    return {test["id"]: test["outcome"] for stage in json.loads(report)["stages"] for test in stage["tests"]}


def build_wheel(shell, clone):
    python = make_environment(clone.parent / "builder", [])
    shell(f"{python} -m pip wheel -q --no-deps ./stagebot", clone.parent)
    (wheel,) = clone.parent.glob("*.whl")
    return wheel


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_base_install_tests_another_project(source, clone, their_project, shell):
    package = build_wheel(shell, clone) if source == "wheel" else f"git+file://{clone}"
    stagebot = install(shell, clone, package, ["stagebot"])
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
    stagebot = install(shell, clone, f"{build_wheel(shell, clone)}[engine,visual]", MAKE_RUN_NEEDS)

    # Every CPU stage runs, with one of its tests. The README's test runs them all, on the same packages.
    tests = (
        "test_the_wheel_holds_every_source_file",
        "test_nemotron_fp8.py::test_probe",
        "visual/test_config.py",
    )
    stages = ("CPU-Build", "CPU-PackageSanityCheck", "CPU-PyTorch", "CPU-Visual")
    selection = f"--stage-list {','.join(stages)} --test {' --test '.join(tests)}"
    report = shell(f"{stagebot} run --json {selection}", clone)

    states = {stage["name"].removesuffix("-1"): stage["state"] for stage in json.loads(report)["stages"]}
    assert states == dict.fromkeys(stages, "passed")
    probes = {outcome for test, outcome in outcomes(report).items() if test.endswith("::test_probe[cpu]")}
    assert probes == {"passed"}
