"""An entry that a pull request leaves without a stage is refused, with its line."""

import pytest

from tests.bot.project import CPU_LIST, FILES, H100_LIST, PRE_MERGE, STAGES, TABLE, edit, listing
from tests.bot.service_harness import REPOSITORY

SPARE = "test_lists/test-db/l0_spare.yml"
UNUSED = {SPARE: listing("l0_spare", ({}, ["test_long.py"]))}


@pytest.mark.parametrize(
    ("edits", "said"),
    [
        (
            {CPU_LIST: listing("l0_cpu", ({}, ["test_core.py"]), ({"system_gpu_count": 4}, ["test_moe.py"]))},
            f"{CPU_LIST}:8: error: 'test_moe.py' runs in no stage: no stage with the list l0_cpu meets the "
            "condition (line 6: CPU-PyTorch has system_gpu_count 0)",
        ),
        (
            {H100_LIST: FILES[H100_LIST].replace("triton", "fmha")},
            f"{H100_LIST}:9: error: 'test_kernel.py' runs in no stage",
        ),
        (
            {"test_lists/test-db/more.yml": listing("l0-cpu", ({}, ["test_moe.py"]))},
            "more.yml:5: error: 'test_moe.py' runs in no stage: no stage has the list l0-cpu "
            "(did you mean 'l0_cpu'?)",
        ),
        (
            {SPARE: listing("l0_spare", ({}, ["test_long.py", "test_moe.py"]))},
            f"{SPARE}:6: error: 'test_moe.py' runs in no stage",
        ),
    ],
    ids=["new-block", "edited-condition", "misspelt-list", "unused-list"],
)
def test_an_entry_that_the_change_leaves_without_a_stage_is_refused(github, bot, executor, edits, said):
    pr = github.create_repository(REPOSITORY, FILES | UNUSED).open_pull_request(edits)
    pr.comment("/bot run")
    assert said in pr.replies[-1] and "test_long.py" not in pr.replies[-1]
    assert (executor.started, pr.status.state) == ([], "pending")


@pytest.mark.parametrize("edits", [edit("core"), {SPARE: UNUSED[SPARE].replace("l0_spare", "l0_renamed")}])
def test_an_entry_that_had_no_stage_before_blocks_nobody(github, bot, executor, edits):
    pr = github.create_repository(REPOSITORY, FILES | UNUSED).open_pull_request(edits)
    pr.comment("/bot run")
    assert (executor.started, pr.status.state) == (PRE_MERGE, "success")
    assert "test_long.py" not in pr.replies[-1]


def test_an_entry_whose_stage_is_edited_to_select_it_is_only_named(repo):
    table = STAGES.replace("list: l0_b200", "list: l0_spare")
    pr = repo.open_pull_request(UNUSED | {TABLE: table})
    pr.comment("/bot run")
    assert pr.status.state == "success"
    assert f"Entries that no stage selects: `{SPARE}:5: test_long.py`." in pr.replies[-1]
