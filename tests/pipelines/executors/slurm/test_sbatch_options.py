import pytest

from pipelines.executors.slurm import SlurmExecutor
from pipelines.executors.slurm.partitions import Partition
from pipelines.executors.slurm.sbatch_options import make_request, parse_options
from pipelines.worker.protocol.spec_and_report import JobSpec

ANYWHERE = Partition(name="main", nodes=())


def request(options="", partition=ANYWHERE, avoid=(), **fields):
    spec = JobSpec(id="a", stage="A", local_repository="", clone_url="", commit="", platform="p", **fields)
    return make_request(spec, parse_options(options.split()), partition, avoid=avoid)


def test_the_operators_options_are_combined_with_the_stages():
    options = "-A team --qos=ci -p spare -x old --cpus-per-gpu 16"
    gpu = request(options, avoid=["bad"], label="h100", gpus=16, nodes=2, timeout_seconds=3600)

    assert " ".join(gpu.arguments) == (
        "-A team --qos=ci --partition=h100 --gres=gpu:8 --cpus-per-gpu=16 --exclude=old,bad"
        " --nodes=2 --ntasks-per-node=8 --time=62"
    )
    assert " ".join(request(options, timeout_seconds=1).arguments) == (
        "-A team --qos=ci --partition=spare --exclude=old --nodes=1 --ntasks-per-node=1 --time=3"
    )


@pytest.mark.parametrize(
    ("options", "partition_seconds", "minutes", "worker_seconds"),
    [("", 14400, 240, 14280), ("--time=1:00:00", 14400, 60, 3480), ("-t 1-0", 60, 1, 30)],
)
def test_the_workers_time_limit_comes_before_slurms(options, partition_seconds, minutes, worker_seconds):
    made = request(options, Partition(name="short", nodes=(), max_seconds=partition_seconds))

    assert (made.arguments[-1], made.timeout_seconds) == (f"--time={minutes}", worker_seconds)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--export=NONE", "--export cannot be given"),
        ("-Jmine", "-J cannot be given"),
        ("--wait", "--wait cannot be given"),
        ("--qos=ci account=team", "'account=team' among the Slurm options is no option"),
        ("--time=4h", "'4h', which is no time"),
        ("--partition", "expected one argument"),
        ("--comment=s3cr3t", "hold one of stagebot's secrets"),
    ],
)
def test_an_option_that_would_break_the_executor_is_refused(tmp_path, options, words):
    with pytest.raises(ValueError, match=words):
        SlurmExecutor(tmp_path, options=options.split(), secrets=["s3cr3t"])
