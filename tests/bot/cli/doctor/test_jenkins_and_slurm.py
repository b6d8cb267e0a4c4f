import pytest

from pipelines.executors.jenkins.job_definition import config_xml
from tests.bot.cli.doctor.conftest import TABLE
from tests.fakes.jenkins import FakeJenkins
from tests.fakes.jenkins.model import Job
from tests.pipelines.executors.slurm.fixtures import private_cluster
from tests.pipelines.executors.slurm.tap import Tap


@pytest.fixture
def jenkins(tmp_path, configure, checkout):
    (checkout / "test_lists/stages.yml").write_text(TABLE)
    with FakeJenkins(tmp_path / "jenkins", job="ci/stagebot") as jenkins:
        jenkins.add_agent("node-1", "cpu")
        jenkins.add_agent("gpu-1", "gpu-h100")
        configure(**jenkins.variables)
        yield jenkins


def test_a_sound_jenkins_passes_is_only_read_and_what_needs_a_build_is_said(doctor, jenkins):
    report = doctor()

    assert (report.status, report.faults) == (0, [])
    assert {method for method, _, _ in jenkins.requests} == {"GET"}
    assert "2 of 3 stages can run" in report.with_state("ok", "executor")[2]
    assert "the right to build" in report.with_state("unverified", "executor")[0]
    assert jenkins.token not in str(report.findings)


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (None, "there is no job ci/stagebot that this account can see -> Run `stagebot jenkins install`"),
        (Job("", "<project/>"), "is not stagebot's job"),
        (Job("", config_xml("a", agents="", keep_days=9).replace("_NEEDS<", "_OLD<")), "of another release"),
        (Job("", config_xml("a", agents="", keep_days=9), disabled=True), "is disabled"),
        (Job("", config_xml("a", agents="node-1", keep_days=9)), "no agent matches (node-1) && (gpu-h100)"),
    ],
    ids=["absent", "foreign", "old", "disabled", "without agents"],
)
def test_a_jenkins_job_that_cannot_serve(doctor, jenkins, job, expected):
    del jenkins.jobs["ci/stagebot"]
    if job:
        jenkins.jobs["ci/stagebot"] = job
    (fault,) = doctor().faults

    assert expected in fault


def test_a_jenkins_that_refuses_is_down_or_is_silent(
    doctor, jenkins, configure, closed_port, silent_server, short_timeout
):
    configure(JENKINS_TOKEN="mistyped")
    assert "Correct STAGEBOT_JENKINS_USER or STAGEBOT_JENKINS_TOKEN" in doctor().faults[0]

    configure(JENKINS_URL=f"http://{closed_port}")
    assert "did not answer" in doctor().faults[0]

    configure(JENKINS_URL=f"http://{silent_server}")
    assert "no answer for 1 seconds" in doctor().faults[0]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "echo 'squeue: error: Unable to contact slurm controller' >&2; exit 1",
            "-> See that `scontrol ping`",
        ),
        ("sleep 2; exit 1", "no answer for 1 seconds"),
    ],
)
def test_a_slurm_that_is_down_or_silent(
    doctor, configure, tmp_path, monkeypatch, short_timeout, script, expected
):
    tap = Tap(tmp_path / "tap", monkeypatch)
    tap.set("squeue", script)
    configure(EXECUTOR="slurm")
    (fault,) = doctor().faults

    assert expected in fault
    assert tap.calls("sbatch") == 0


@pytest.mark.slow
def test_a_real_slurm_is_asked_about_each_stage_and_given_no_job(doctor, configure, checkout, monkeypatch):
    with private_cluster() as cluster:
        monkeypatch.setenv("SLURM_CONF", str(cluster.conf))
        configure(EXECUTOR="slurm")
        report = doctor()
        assert report.faults == [] and "would accept a CPU job" in report.with_state("ok", "executor")[1]
        assert "that the nodes see" in report.with_state("unverified", "executor")[0]

        (checkout / "test_lists/stages.yml").write_text(TABLE)
        (fault,) = doctor().faults
        assert "H100-Tests cannot run: Slurm has no partition gpu-h100" in fault

        (checkout / "test_lists/stages.yml").write_text(TABLE.replace("gpu-h100", "first"))
        assert doctor().faults == []

        configure(SLURM_OPTIONS="--constraint=absent")
        (fault,) = doctor().faults
        assert "CPU-Tests, H100-Tests cannot run: sbatch failed" in fault and "feature" in fault
        assert cluster.queue("%i", "--states=all") == []
