"""Reading what Slurm's commands print, in forms that the test cluster does not produce."""

import math
import random

import pytest

from pipelines.executors.base import ExecutorError
from pipelines.executors.slurm.client import NoRoomError, RefusedError, SqueueRow, failure, parse_queue
from pipelines.executors.slurm.partitions import parse_layout, parse_time

HEADER = "JOBID|STATE|PARTITION|EXEC_HOST|REASON|NAME\n"
PARTITIONS = (
    "PartitionName=cpu Default=YES MaxNodes=UNLIMITED MaxTime=UNLIMITED State=UP\n"
    "PartitionName=gpu Default=NO MaxNodes=2 MaxTime=1-12:00:00 State=UP\n"
)


def node(gres="(null)", state="IDLE", name="one", more=""):
    return f"NodeName={name} Gres={gres} OS=Linux 6.1 #1 SMP State={state} Partitions=gpu {more}\n"


@pytest.mark.parametrize(
    ("gres", "count"),
    [
        ("(null)", 0),
        ("gpu:8", 8),
        ("gpu:h100:8(S:0-1)", 8),
        ("gpu:4090:2(S:0,1),mps:400,gpu:a100:1", 3),
        ("gpu:1g.10gb:7,shard:gpu:16,gpu_memory:80", 7),
    ],
)
def test_a_nodes_gpus_are_counted(gres, count):
    assert parse_layout(PARTITIONS, node(gres)).partition("gpu").nodes[0].gpus == count


@pytest.mark.parametrize(
    ("state", "usable"),
    [
        ("ALLOCATED", True),
        ("IDLE+CLOUD+POWERED_DOWN", True),
        ("MIXED+DRAIN", False),
        ("DOWN+NOT_RESPONDING", False),
        ("IDLE*", False),
    ],
)
def test_only_a_node_in_service_stands_in_for_an_avoided_one(state, usable):
    nodes = node() + node(name="two", state=state, more="Reason=was State=IDLE")
    partition = parse_layout(PARTITIONS, nodes).partition("gpu")

    assert partition.avoidable(["one"], nodes=1, gpus=0) == (["one"] if usable else [])
    assert partition.avoidable(["one"], nodes=1, gpus=1) == []
    assert partition.avoidable(["one"], nodes=2, gpus=0) == []


def test_partitions_are_found_by_default_and_in_lists():
    layout = parse_layout(PARTITIONS, node())
    both = layout.partition("cpu,gpu")

    assert (layout.partition(None).name, layout.partition(None).max_seconds) == ("cpu", math.inf)
    assert (len(both.nodes), both.max_seconds) == (1, 36 * 3600)
    assert layout.partition("gpu,absent") is None
    assert parse_layout("No partitions in the system\n", "").partition(None) is None


def test_every_spelling_of_a_time():
    chance = random.Random(1)
    for _ in range(200):
        d, h, m, s = (chance.randrange(limit) for limit in (400, 24, 60, 60))
        day, hour, minute = d * 86400, h * 3600, m * 60
        spellings = {
            f"{m}": minute,
            f"{m}:{s:02}": minute + s,
            f"{h:02}:{m:02}:{s:02}": hour + minute + s,
            f"{d}-{h}": day + hour,
            f"{d}-{h}:{m}": day + hour + minute,
            f"{d}-{h:02}:{m:02}:{s:02}": day + hour + minute + s,
        }
        assert {text: parse_time(text) for text in spellings} == spellings
    assert [parse_time(text) for text in ("UNLIMITED", "", "4h", "1:2:3:4")] == [None] * 4


def test_the_users_other_jobs_cannot_hide_ours_whatever_their_names():
    chance = random.Random(2)
    ours = SqueueRow(7, "PENDING", "a,b", "n/a", "ReqNodeNotAvail, UnavailableNodes:n[1-2]", "stagebot-x")
    for _ in range(200):
        name = "".join(chance.choices("|\n\r\x0b 1_+[]-é", k=chance.randrange(12)))
        other = chance.choice(["5", "5_[1-3]", "5+0"])
        text = f"{HEADER}{other}|RUNNING|a|n1|None|{name}\n" + "|".join(map(str, vars(ours).values())) + "\n"
        assert parse_queue(text)[-1] == ours


def test_an_answer_without_a_header_is_no_empty_queue():
    assert parse_queue(HEADER) == []
    with pytest.raises(ExecutorError, match="no header"):
        parse_queue("")


@pytest.mark.parametrize(
    ("status", "stderr", "kind"),
    [
        (1, "Batch job submission failed: Zero Bytes were transmitted or received", ExecutorError),
        (1, "Batch job submission failed: Protocol authentication error", ExecutorError),
        (1, "Slurm temporarily unable to accept job, sleeping and retrying", ExecutorError),
        (1, "", ExecutorError),
        (-9, "a site's greeting", ExecutorError),
        (1, "QOSMaxSubmitJobPerUserLimit\nsbatch: error: Job violates accounting/QOS policy", NoRoomError),
        (1, "QOSMaxWallDurationPerJobLimit\nsbatch: error: Job violates accounting/QOS policy", RefusedError),
        (1, "Invalid account or account/partition combination specified", RefusedError),
    ],
)
def test_a_complaint_tells_what_became_of_the_request(status, stderr, kind):
    assert type(failure("sbatch", status, stderr and f"sbatch: error: {stderr}\n")) is kind
