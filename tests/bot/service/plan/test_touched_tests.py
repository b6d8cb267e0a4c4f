"""A test that a pull request adds, edits, unwaives or newly lists is run or named."""

import pytest
from sqlalchemy import select

from bot.store.models import Pipeline
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.project import (
    CPU_LIST,
    FILES,
    MULTI_GPU,
    POST_MERGE,
    PRE_MERGE,
    STAGES,
    TABLE,
    WAIVERS,
    edit,
    listing,
)
from tests.bot.service_harness import REPOSITORY

DGX = "DGX_H100-2_GPUs-PyTorch"
DGX_LIST = "test_lists/test-db/l0_dgx.yml"
PARALLEL = "tests/test_parallel.py"
TOUCHED = "Tests that this change touches"


def with_new_test(name, test="def test_new():\n    pass\n"):
    path = f"tests/test_{name}.py"
    return {path: f"{FILES[path]}\n\n{test}"}


def dgx_list(*entries):
    blocks = ({"stage": "pre_merge"}, entries), ({"stage": "post_merge"}, ["test_wide.py"])
    return {DGX_LIST: listing("l0_dgx", *blocks)}


@pytest.fixture
def run(github, bot):
    """Run a pull request with these edits, on a base that has these further files."""

    def run(edits, *, base=None, command="run"):
        pr = github.create_repository(REPOSITORY, FILES | (base or {})).open_pull_request(edits)
        pr.comment(f"/bot {command}")
        return pr

    return run


@pytest.mark.parametrize(
    ("base", "edits"),
    [
        ({}, with_new_test("parallel")),
        ({}, with_new_test("parallel", "class Wide(unittest.TestCase):\n    def test_new(self): pass\n")),
        ({}, {PARALLEL: FILES[PARALLEL].replace("it broke", "it is broken")}),
        ({WAIVERS: "test_parallel.py::test_it SKIP (bug)\n"}, {WAIVERS: ""}),
        ({WAIVERS: "full:sm90/test_par* XFAIL (bug)\n"}, {WAIVERS: ""}),
        ({}, dgx_list("test_parallel.py", "test_core.py")),
        (dgx_list("many") | {"tests/many/test_a.py": ""}, {"tests/many/test_b.py": "def test_it(): pass\n"}),
    ],
    ids=["added", "unittest", "edited", "unwaived", "unwaived-by-pattern", "listed", "file-in-folder"],
)
def test_a_touched_test_brings_its_multi_gpu_stage(run, executor, base, edits):
    run(edits, base=base)
    assert executor.started == [*PRE_MERGE, MULTI_GPU]


@pytest.mark.parametrize(
    ("base", "edits"),
    [
        ({}, with_new_test("moe")),
        ({}, {PARALLEL: "# A comment.\n" + FILES[PARALLEL]}),
        (dgx_list("test_parallel.py::test_it"), with_new_test("parallel")),
        ({WAIVERS: "full:sm100/test_parallel.py SKIP (bug)\n"}, {WAIVERS: ""}),
        ({WAIVERS: "test_parallel.py::test_new* SKIP (bug)\n"}, with_new_test("parallel")),
    ],
    ids=["single-gpu", "comment", "unlisted-function", "waiver-of-another-gpu", "waived"],
)
def test_a_multi_gpu_stage_that_would_run_no_touched_test_stays_out(run, executor, base, edits):
    run(edits, base=base)
    assert executor.started == PRE_MERGE


def test_a_new_multi_gpu_test_that_fails_turns_the_gate_red(run, executor):
    executor.outcomes["test_parallel.py"] = "failed"
    assert run(with_new_test("parallel")).status.state == "failure"


def test_a_multi_gpu_stage_that_the_change_adds_runs(run, executor):
    stage = "  - {name: H100-4_GPUs, platform: h100, list: l0_dgx}\n"
    run({TABLE: STAGES.replace("models:", f"{stage}models:")})
    assert executor.started == [*PRE_MERGE, "H100-4_GPUs-1"]


def test_disable_multi_gpu_test_still_leaves_the_stage_out(run, executor):
    run(with_new_test("parallel"), command="run --disable-multi-gpu-test")
    assert executor.started == PRE_MERGE


def test_a_skip_owes_the_stage_of_a_touched_test(run):
    pr = run(with_new_test("parallel"), command='skip --comment "in a hurry"')
    assert f"`{DGX}`: `test_parallel.py`" in pr.replies[-1]


def test_a_stage_that_the_commenter_may_not_start_is_named(run, bot, executor):
    bot.configure(multi_gpu_users="lead")
    pr = run(with_new_test("parallel"))
    assert (executor.started, pr.status.state) == (PRE_MERGE, "success")
    assert f"need `{DGX}`, which you may not start: `test_parallel.py::test_new`." in pr.replies[-1]
    assert "`--add-multi-gpu-test`" in pr.replies[-1]


def test_a_stage_without_a_machine_is_named(run, executor):
    executor.missing_platforms.add("dgx")
    table = STAGES.replace("platforms:\n", "platforms:\n  dgx: {gpu: H100}\n")
    pr = run(
        with_new_test("parallel"),
        base={TABLE: table.replace(f"{DGX}, platform: h100", f"{DGX}, platform: dgx")},
    )
    assert executor.started == PRE_MERGE
    assert "(`this machine has no such GPU`): `test_parallel.py::test_new`." in pr.replies[-1]


@pytest.mark.parametrize(
    ("base", "edits", "test", "stage"),
    [
        ({}, with_new_test("long"), "test_long.py::test_new", "H100-PyTorch-Post-Merge"),
        (
            {WAIVERS: "full:sm100/test_moe.py SKIP (bug)\n"},
            {WAIVERS: ""},
            "test_moe.py::test_it",
            "B200-PyTorch",
        ),
        (
            {},
            {"test_lists/test-db/l0_b200.yml": listing("l0_b200", ({}, ["test_moe.py", "test_core.py"]))},
            "test_core.py",
            "B200-PyTorch",
        ),
        (
            {TABLE: STAGES.replace("name: H100-Triton,", "name: H100-Triton, on_demand: true,")},
            with_new_test("kernel"),
            "test_kernel.py::test_new",
            "H100-Triton",
        ),
    ],
    ids=["post-merge", "unwaived-on-optional", "listed-on-optional", "on-demand"],
)
def test_the_reply_gives_a_flag_that_runs_a_test_that_was_left_out(run, executor, base, edits, test, stage):
    pr = run(edits, base=base)
    flag = f'--extra-stage "{stage}"'
    assert f"in `{stage}`: `{test}`." in pr.replies[-1] and f"`{flag}`" in pr.replies[-1]
    assert f"{stage}-1" not in executor.started

    pr.comment(f"/bot run {flag}")
    assert f"{stage}-1" in executor.started
    assert flag not in pr.replies[-1]


def test_a_new_test_under_an_old_waiver_is_named(run):
    waivers = "test_moe.py::test_n* SKIP (a)\nmodel:llama/* XFAIL (b)\ntest_kernel.py SKIP (c)\n"
    waivers += "test_core.py::test_it SKIP (another test)\n"
    edits = with_new_test("moe") | with_new_test("llama") | with_new_test("kernel") | with_new_test("core")
    (line,) = [
        line for line in run(edits, base={WAIVERS: waivers}).replies[-1].splitlines() if "excuses" in line
    ]
    assert ": `test_kernel.py::test_new`, `test_llama.py::test_new`, `test_moe.py::test_new`. " in line
    assert "`model:llama/* XFAIL (b)`" in line and f"in `{WAIVERS}`" in line


def test_a_newly_listed_entry_under_an_old_waiver_is_named(run):
    entries = {CPU_LIST: listing("l0_cpu", ({}, ["test_core.py", "test_llama.py"]))}
    pr = run(entries, base={WAIVERS: "model:llama/* SKIP (no weights)\n"})
    assert "excuses, wholly or in part: `test_llama.py`." in pr.replies[-1]


def test_a_test_that_a_second_waiver_still_covers_is_named(run):
    kept = "model:llama/* SKIP (no weights)\n"
    pr = run({WAIVERS: kept}, base={WAIVERS: kept + "test_llama.py::test_it SKIP (bug)\n"})
    assert "excuses, wholly or in part: `test_llama.py::test_it`." in pr.replies[-1]


def test_an_edited_test_that_no_stage_lists_is_named(run):
    pr = run(
        {"tests/test_old.py": "def test_it(): assert 2\n"},
        base={"tests/test_old.py": "def test_it(): pass\n"},
    )
    assert "Edited tests that no stage runs: `test_old.py::test_it`." in pr.replies[-1]


@pytest.mark.parametrize(("outcome", "named"), [("passed", False), ("skipped", True), (None, True)])
def test_a_new_test_that_its_stage_skips_or_deselects_is_named(run, executor, outcome, named):
    tests = [TestReport(id="test_moe.py::test_it", outcome="passed")]
    tests += [TestReport(id="test_moe.py::test_new[1]", outcome=outcome)] if outcome else []
    executor.outcomes["test_moe.py"] = EntryReport(entry="test_moe.py", outcome="passed", tests=tuple(tests))
    reply = run(with_new_test("moe")).replies[-1]
    assert ("not selected: `test_moe.py::test_new`. `B200-PyTorch` lists them too." in reply) == named
    assert (TOUCHED in reply) == named


def test_a_change_that_touches_no_test_is_told_nothing(run, executor):
    pr = run(edit("core"), command="run --post-merge")
    assert set(POST_MERGE) <= set(executor.started)
    assert TOUCHED not in pr.replies[-1]


def test_moved_edited_and_deleted_files_are_told_apart(run, bot):
    def source(name):
        return "".join(f"def test_{name}_{n}():\n    assert {name!r} != {n}\n" for n in range(5))

    base = {f"tests/test_{name}.py": source(name) for name in ("moved", "reworked", "deleted")}
    edits = dict.fromkeys(base) | {
        "tests/sub/test_moved.py": source("moved"),
        "tests/sub/test_reworked.py": source("reworked").replace("!= 4", "!= 5"),
    }
    run(edits, base=base)
    with bot.context.database.read() as session:
        notes = session.scalars(select(Pipeline).filter_by(command="run")).one().notes
    assert notes.moved_tests == {f"sub/test_{name}.py": f"test_{name}.py" for name in ("moved", "reworked")}
    assert (notes.tests_added, notes.tests_edited) == ((), ("sub/test_reworked.py::test_reworked_4",))
    assert (notes.edited_files, notes.deleted_files) == (("sub/test_reworked.py",), ("test_deleted.py",))


def test_the_reply_names_the_waiver_file_that_is_read(github, bot):
    folder = "tests/integration/test_lists/"
    files = {
        path if path == TABLE else path.replace("test_lists/", folder): text for path, text in FILES.items()
    }
    repo = github.create_repository(REPOSITORY, files | {f"{folder}waives.txt": "test_moe.py SKIP (bug)\n"})
    pr = repo.open_pull_request(with_new_test("moe"))
    pr.comment("/bot plan")
    assert f"in `{folder}waives.txt`" in pr.replies[-1]
