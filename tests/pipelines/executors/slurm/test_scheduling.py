"""What jobs ask of a real Slurm, and what they get."""

import subprocess
import sys
import time

import pytest

from pipelines.catalog.model import Platform, Stage
from pipelines.executors.slurm import SlurmExecutor
from pipelines.executors.slurm.executor import SUBMITS_PER_SECOND
from pipelines.worker.protocol.codec import read_report
from tests.fakes.gpus import H100
from tests.pipelines.executors.slurm.tap import persist
from tests.pipelines.worker.job_harness import wait_for

pytestmark = pytest.mark.slow

SECRET = "s3cr3t-of-the-service"


def start_noting_devices(harness, name, **fields):
    script = f'echo "[$CUDA_VISIBLE_DEVICES]" > "$NOTES/{name}"; {harness.hold(name + "-gate")}'
    return harness.start(run=script, label="first", **fields)


@pytest.mark.usefixtures("short_pauses")
class TestPlacement:
    def test_jobs_get_disjoint_gpus_and_wait_for_them(self, harness, cluster, gpus, monkeypatch):
        gpus.install(H100, H100)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
        start_noting_devices(harness, "cpu")
        start_noting_devices(harness, "one", sm=90, gpus=1)
        start_noting_devices(harness, "two", sm=90, gpus=1)
        both = start_noting_devices(harness, "both", sm=90, gpus=2)

        assert [harness.note(name) for name in ("cpu", "one", "two")] == [["[]"], ["[0]"], ["[1]"]]
        wait_for(lambda: cluster.queue("%r", "--states=PENDING") == ["Resources"])
        assert harness.state(both) == "queued"
        harness.release("one-gate")
        harness.release("two-gate")
        assert harness.note("both") == ["[0,1]"]

    def test_a_multi_node_job_runs_one_worker_whose_srun_starts_a_rank_for_each_gpu(self, harness, gpus):
        gpus.install(H100, H100)
        script = "srun sh -c 'echo $SLURM_PROCID@$SLURMD_NODENAME:$CUDA_VISIBLE_DEVICES' >> \"$NOTES/ranks\""
        report = harness.run(run=script, sm=90, gpus=4, nodes=2).report

        assert sorted(harness.note("ranks")) == ["0@gpu1:0,1", "1@gpu1:0,1", "2@gpu2:0,1", "3@gpu2:0,1"]
        assert (report.complete, report.machine.sm, report.machine.node) == (True, 90, "gpu1")

    def test_a_node_is_avoided_only_where_another_can_run_the_job(self, harness, cluster):
        def node(*avoid, options=(), **fields):
            harness.executor = SlurmExecutor(harness.home, options=options)
            return harness.run(run="true", avoid_nodes=avoid, **fields).report.machine.node

        assert node() == "gpu1"
        assert node("gpu1", "retired") == "gpu2"
        assert node("gpu1", label="first") == "gpu1"
        assert node("gpu2", options=["--exclude=gpu1"]) == "gpu2"
        cluster.run("scontrol", "update", "NodeName=gpu2", "State=DRAIN", "Reason=repair")
        assert node("gpu1") == "gpu1"

    def test_an_excluded_node_gets_no_job_even_if_it_is_the_last(self, harness):
        def report(*excluded, options=(), **fields):
            harness.executor = SlurmExecutor(harness.home, options=options)
            return harness.run(run="true", excluded_nodes=excluded, **fields).report

        assert report("gpu1", "retired", avoid_nodes=("gpu2",)).machine.node == "gpu2"
        last = report("gpu1", label="first")
        assert last.infrastructure and "has 0 besides the excluded gpu1" in last.error
        assert report("gpu2", options=["--exclude=gpu1"]).infrastructure

    @pytest.mark.parametrize(
        ("fields", "options", "words"),
        [
            ({"label": "absent"}, [], "no partition absent"),
            ({"gpus": 3}, [], "1 node with 3 GPUs, and the Slurm partition main has 0"),
            ({"nodes": 2, "label": "short"}, [], "2 nodes, and the Slurm partition short allows 1"),
            ({}, ["--constraint=absent"], "Invalid feature specification"),
            ({}, ["--mem=1T"], "Requested node configuration is not available"),
            ({}, ["--no-such-option"], "unrecognized option"),
        ],
    )
    def test_an_impossible_request_is_an_infrastructure_error(self, harness, cluster, fields, options, words):
        harness.executor = SlurmExecutor(harness.home, options=options)
        job = harness.run(run="true", **fields)

        assert words in job.report.error
        assert words in job.log
        assert (job.report.infrastructure, job.report.commit, cluster.queue()) == (True, harness.head, [])

    def test_a_partition_that_never_starts_a_job_ends_it_across_a_restart(self, harness, cluster):
        job = harness.start(run="true", label="closed")
        wait_for(lambda: cluster.queue("%r") == ["PartitionDown"])
        assert harness.state(job) == "queued"
        harness.executor = SlurmExecutor(harness.home, queue_seconds=1)
        report = harness.finish(job).report

        assert report.error.startswith("the Slurm partition closed did not start the job in 1")
        assert report.error.endswith("PartitionDown")
        assert (report.infrastructure, cluster.queue()) == (True, [])

    def test_waiting_behind_our_own_jobs_does_not_count(self, harness, gpus):
        gpus.install(H100, H100)
        start_noting_devices(harness, "ahead", gpus=2)
        harness.note("ahead")
        harness.executor = SlurmExecutor(harness.home, queue_seconds=4)
        behind = harness.start(run="true", label="first", gpus=1)
        hopeless = harness.start(run="true", label="closed")
        wait_for(lambda: harness.executor.poll([behind, hopeless])[hopeless] == "ended")
        harness.release("ahead-gate")

        assert harness.finish(behind).report.complete

    def test_a_wait_that_slurm_calls_hopeless_ends_before_the_queue_time_out(
        self, harness, cluster, monkeypatch
    ):
        monkeypatch.setattr("pipelines.executors.slurm.monitor.NEVER_STARTS_SECONDS", 1)
        job = harness.start(run="true", label="short", timeout_seconds=1)
        harness.finish(job)
        # The executor still believes in the old limit.
        cluster.run("scontrol", "update", "PartitionName=short", "MaxTime=5")
        report = harness.run(run="true", label="short").report
        cluster.run("scontrol", "update", "PartitionName=short", "MaxTime=10")

        assert (report.error, report.infrastructure) == (
            "Slurm will never start the job: PartitionTimeLimit",
            True,
        )

    def test_the_time_limit_is_the_stages_within_the_partitions(self, harness, cluster):
        harness.start(run=harness.hold("one"), timeout_seconds=1800)
        harness.start(run=harness.hold("two"), timeout_seconds=1800, label="short")

        assert cluster.queue("%l", "--sort=i") == ["32:00", "10:00"]

    def test_hosting_follows_the_partitions(self, harness):
        def obstacle(label=None, **fields):
            platform = Platform(name="h100", sm=90, label=label)
            return harness.executor.support(Stage(name="Stage", platform=platform, **fields)).obstacle

        assert obstacle(gpus=4, nodes=2) is None
        assert obstacle("closed", gpus=1) is None
        assert obstacle(gpus=4) == "it needs 1 node with 4 GPUs, and the Slurm partition main has 0"
        assert obstacle("first", gpus=2, nodes=2).endswith("the Slurm partition first has 1")
        assert obstacle("absent", gpus=1) == "Slurm has no partition absent"


@pytest.mark.parametrize("home", ["100%j $(touch x) 'a\" b;", "back\\slash %j"])
def test_values_stay_text_and_no_secret_reaches_the_job(harness, cluster, tmp_path, monkeypatch, home):
    monkeypatch.setenv("STAGEBOT_GITHUB_TOKEN", SECRET)
    monkeypatch.setenv("HARMLESS", f"Bearer {SECRET}")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-credential")
    monkeypatch.setenv("HF_TOKEN", "for-the-tests")
    monkeypatch.setenv("SBATCH_ARRAY_INX", "1-3")
    # Hiding this process's memory would outlast the test.
    monkeypatch.setattr("pipelines.executors.shared_home.hide_memory", lambda: None)
    text = 'a b`touch "$NOTES/run"`\n#SBATCH --hold'
    harness.executor = SlurmExecutor(
        tmp_path / home, secrets=[SECRET], pass_env=["HF_TOKEN"], options=["--comment", text]
    )
    url = f"http://user:{SECRET}@127.0.0.1:1/project.git"
    script = 'env; echo started > "$NOTES/started"; ' + harness.hold("gate")
    job = harness.start(run=script, id="-$(id) %j|\n'", stage=text, clone_url=url)
    harness.note("started")
    files = [*(tmp_path / home).rglob("*"), *(cluster.folder / "state").glob("hash.*/job.*/*")]
    written = b"".join(path.read_bytes() for path in files if path.is_file())
    assert cluster.run("squeue", "--noheader", "--format=%k") == text + "\n"
    harness.release("gate")
    ended = harness.finish(job)

    assert ended.report.complete
    assert "HF_TOKEN=***" in ended.log
    assert b"HF_TOKEN=for-the-tests\0" in written
    assert SECRET.encode() not in written
    assert b"another-credential" not in written
    assert not (harness.notes / "run").exists()


def test_debug_opens_a_shell_with_gpus_of_its_own(harness, cluster, gpus):
    gpus.install(H100, H100)
    script = 'echo "$CUDA_VISIBLE_DEVICES" > behind; false'
    report = harness.run(run=script, label="first", gpus=1, debug_seconds=120).report
    assert cluster.queue() == []
    start_noting_devices(harness, "next", gpus=1)
    assert harness.note("next") == ["[0]"]
    inside = (
        'cat behind; echo $CUDA_VISIBLE_DEVICES; squeue -h -j "$SLURM_JOB_ID" -o "%T %P %l"; dirname "$PWD"'
    )
    *seen, workspace = subprocess.check_output(
        report.debug_command, shell=True, input=inside, text=True
    ).splitlines()
    at_a_terminal = subprocess.check_output(
        [sys.executable, "-c", "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])", report.debug_command],
        input="[ -t 0 ] && echo terminal-$(cat behind); exit\n",
        text=True,
        timeout=60,
    )
    subprocess.run(["rm", "-r", workspace], check=True)

    assert seen == ["0", "1", "RUNNING first 2:00"]
    assert "terminal-0" in at_a_terminal


def test_commands_are_paced_and_batched_however_many_jobs_there_are(harness, cluster, tap):
    began = time.monotonic()
    for _ in range(100):
        spec = harness.spec(run="true", label="closed")
        persist(lambda spec=spec: harness.executor.submit(spec))
    assert time.monotonic() - began >= 100 / SUBMITS_PER_SECOND - 1
    assert (tap.calls("sbatch"), tap.calls("scontrol"), len(cluster.queue())) == (100, 2, 100)

    def tick():
        for job in harness.jobs:
            harness.executor.cancel(job)
        return set(harness.executor.poll(harness.jobs).values()) == {"ended"}

    began = time.monotonic()
    wait_for(tick)

    assert tap.calls("squeue") <= time.monotonic() - began + 1
    assert (tap.calls("scancel"), cluster.queue()) == (1, [])
    assert {read_report(harness.executor.output(job)).error for job in harness.jobs} == {
        "the job was stopped"
    }
