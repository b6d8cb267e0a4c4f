"""Never spend a GPU twice on the same question."""

import shutil

import pytest
from sqlalchemy import func, select

from bot.store.models import Result, StoredRecord
from pipelines.executors.base import StageSupport
from tests.bot.project import CPU_LIST, FILES, H100_LIST, PRE_MERGE, STAGES, TABLE, edit, h100_list, listing

EVERYTHING = ["CPU-Build", "CPU-Sanity", "test_core.py", "test_llama.py", "test_moe.py", "test_kernel.py"]
PACKAGE = EVERYTHING[:2]


@pytest.fixture
def passed(pr, executor):
    pr.comment("/bot run")
    executor.forget()
    return pr


@pytest.mark.parametrize(
    ("files", "entries"),
    [
        ({"docs/guide.txt": "Docs.\n", "README.md": "More.\n"}, []),
        ({TABLE: "# A comment.\n" + STAGES, H100_LIST: h100_list("test_moe.py", "test_llama.py")}, []),
        (edit("llama"), [*PACKAGE, "test_llama.py"]),
        ({"tests/test_moe.py": FILES["tests/test_moe.py"] + "# More.\n"}, ["test_moe.py"]),
        ({"lib/unread.py": "", "README.md": "More.\n"}, PACKAGE),
        (edit("core", "again"), EVERYTHING),
        ({"lib/moe.py": None}, [*PACKAGE, "test_moe.py"]),
        (
            {"tests/test_new.py": "", H100_LIST: h100_list("test_llama.py", "test_moe.py", "test_new.py")},
            ["test_new.py"],
        ),
    ],
)
def test_only_what_a_push_touches_runs_again(passed, executor, files, entries):
    passed.push(files)
    passed.comment("/bot run")
    assert sorted(executor.entries_run) == sorted(entries)
    assert passed.status.state == "success"


def test_results_survive_a_rebase(repo, passed, executor):
    repo.push("main", edit("moe"))
    passed.rebase()
    passed.comment("/bot run")
    assert executor.entries_run == [*PACKAGE, "test_moe.py"]


def test_a_second_run_repeats_only_the_failure_with_the_earlier_build(pr, executor):
    executor.outcomes["test_moe.py"] = ["failed", "passed"]
    pr.comment("/bot run --disable-fail-fast")
    build = executor.for_verdicts[0].id
    executor.forget()
    pr.comment("/bot run")
    (job,) = executor.for_verdicts
    assert ([entry.text for entry in job.entries], job.needs) == (["test_moe.py"], (build,))
    assert pr.status.state == "success"


def test_a_newer_failure_is_not_buried_under_an_older_pass(passed, executor):
    executor.outcomes["test_moe.py"] = "failed"
    passed.comment("/bot run --disable-reuse-test --disable-fail-fast")
    for flags in ("", "--reuse-test 1"):
        passed.comment(f"/bot run {flags}")
        assert passed.status.state == "failure"


def test_a_renamed_test_file_is_no_stale_pass(passed, executor):
    moved = {"tests/test_moe.py": None, "tests/test_experts.py": FILES["tests/test_moe.py"]}
    passed.push(moved | {H100_LIST: h100_list("test_llama.py", "test_experts.py")})
    passed.comment("/bot run")
    executor.forget()
    # The rule for this file now names no test file, so it narrows nothing.
    passed.push(edit("moe"))
    passed.comment("/bot run")
    assert "test_experts.py" in executor.entries_run


def test_a_build_is_reused_only_while_its_artifacts_exist(pr, executor):
    pr.comment("/bot run")
    shutil.rmtree(executor.output(executor.job_of("CPU-Build").id))
    executor.forget()
    pr.comment("/bot run")
    assert executor.entries_run == ["CPU-Build"]


def test_upgraded_packages_void_results(passed, executor):
    executor.environment = "image-2"
    passed.comment("/bot run")
    assert executor.entries_run == EVERYTHING


def test_results_expire(passed, bot, executor):
    bot.wait(days=6)
    passed.comment("/bot run")
    assert executor.entries_run == []
    bot.wait(days=1)
    passed.comment("/bot run")
    assert executor.entries_run == EVERYTHING


def test_one_pull_requests_results_never_vouch_for_another(repo, passed, executor):
    other = repo.open_pull_request(edit("core") | {"README.md": "Other.\n"})
    other.comment("/bot run --reuse-test 1")
    assert "is not a run of this pull request" in other.replies[-1]
    other.comment("/bot run")
    assert executor.entries_run == EVERYTHING


def test_a_branch_can_limit_reuse_to_one_commit(passed, bot, executor):
    bot.configure(branches={"main": {"reuse_same_commit": True}})
    passed.comment("/bot run")
    assert executor.entries_run == []
    passed.push({"README.md": "More.\n"})
    passed.comment("/bot run")
    assert executor.entries_run == EVERYTHING


def test_partial_runs_add_up(pr, executor):
    pr.comment("/bot run --gpu-type CPU")
    pr.comment("/bot run --stage-list H100-PyTorch-2")
    pr.comment("/bot run --stage-list H100-PyTorch-1")
    assert "at once" not in pr.replies[-1]
    pr.comment("/bot run --test-backend triton")
    assert "a plain `/bot run` would finish at once" in pr.replies[-1]
    assert pr.status.state == "pending"

    pr.comment("/bot run")
    assert sorted(executor.entries_run) == sorted(EVERYTHING)
    assert pr.status.state == "success"


def test_some_of_an_entrys_tests_do_not_vouch_for_the_entry(repo, executor):
    pr = repo.open_pull_request(
        {"tests/test_moe.py": FILES["tests/test_moe.py"] + "\n\ndef test_more():\n    pass\n"}
    )
    pr.comment("/bot run --test test_more")
    assert executor.job_of(executor.started[-1]).entries[0].only.patterns == ("test_more",)
    executor.forget()
    pr.comment("/bot run")
    assert "test_moe.py" in executor.entries_run


def test_reuse_test_with_a_number_takes_that_pipelines_results_alone(pr, executor):
    pr.comment("/bot run --gpu-type CPU")
    pr.comment("/bot run --gpu-type H100")
    executor.forget()
    pr.comment("/bot run --reuse-test 2")
    assert executor.entries_run == ["CPU-Sanity", "test_core.py"]


def test_a_new_run_adopts_the_running_jobs_that_it_needs_and_stops_the_rest(pr, bot, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    pr.comment("/bot run --stage-list H100-PyTorch")
    assert "#1 [ run ] completed with state ABORTED" in pr.replies[-1]
    assert (executor.running, executor.cancelled) == (PRE_MERGE[3:5], ["H100-Triton-1"])

    executor.release()
    bot.settle()
    assert executor.started == PRE_MERGE
    assert "#2 [ run ] completed with state SUCCESS" in pr.replies[-1]


def test_a_push_stops_only_the_jobs_that_it_made_useless(pr, bot, executor):
    executor.hold("H100")
    pr.comment("/bot run")
    pr.push({"README.md": "More.\n"})
    assert executor.cancelled == []
    pr.push(edit("moe"))
    assert executor.cancelled == ["H100-PyTorch-2"]

    executor.release()
    bot.settle()
    assert "state ABORTED" in pr.replies[-1]
    executor.forget()
    pr.comment("/bot run")
    assert executor.entries_run == [*PACKAGE, "test_moe.py"]


def test_a_push_spares_a_run_of_single_tests_unless_it_touches_them(pr, executor):
    executor.hold("H100")
    pr.comment("/bot run --test test_moe.py::test_it --repeat 50")
    pr.push(edit("llama"))
    assert (len(executor.running), executor.cancelled) == (1, [])
    pr.push(edit("moe"))
    assert executor.running == []


def test_a_push_spares_the_search_for_the_cause_of_a_failure_that_it_does_not_touch(pr, bot, executor):
    executor.hold("H100-Triton")
    executor.outcomes["test_kernel.py"] = "failed"
    pr.comment("/bot run")
    executor.end("H100-Triton-1")
    bot.settle()
    assert executor.on_base[-1].stage in executor.running
    pr.push({"README.md": "More.\n"})
    assert executor.cancelled == []
    executor.release()
    bot.settle()
    assert "completed with state FAILURE" in pr.replies[-1]


def test_a_push_that_touches_everything_ends_the_pipeline(pr, executor):
    executor.hold()
    pr.comment("/bot run")
    pr.push(edit("core", "again"))
    assert executor.running == []
    assert f"{pr.head[:7]} was pushed" in pr.replies[-1]


def test_shards_are_balanced_by_the_platforms_durations_and_keep_the_lists_order(repo, executor):
    names = [f"test_{letter}.py" for letter in "abcd"]
    pr = repo.open_pull_request({H100_LIST: h100_list(*names)} | {f"tests/{name}": "" for name in names})
    executor.seconds = {("h100", "test_b.py"): 900}
    pr.comment("/bot run")
    executor.outcomes["test_d.py"] = "failed"
    pr.comment("/bot run --disable-reuse-test --disable-fail-fast")
    pr.comment("/bot run --disable-reuse-test")
    shards = [[entry.text for entry in executor.job_of(f"H100-PyTorch-{n}").entries] for n in (1, 2)]
    assert sorted(shards) == [["test_a.py", "test_c.py", "test_d.py"], ["test_b.py"]]


def test_more_shards_than_entries_make_no_empty_job(repo, executor):
    pr = repo.open_pull_request({H100_LIST: h100_list("test_moe.py")})
    pr.comment("/bot run --stage-list H100-PyTorch-2")
    assert "holds no test" in pr.replies[-1]
    pr.comment("/bot run")
    assert "H100-PyTorch-2" not in executor.started


def test_plan_says_what_would_run_and_why_and_starts_nothing(passed, executor):
    passed.push(edit("moe"))
    passed.comment("/bot plan")
    reply = passed.replies[-1]
    assert "| `H100-PyTorch-2` | 1 entry to run                 | `lib/moe.py` changed |" in reply
    assert "| `H100-PyTorch-1` | 1 entry reused from pipeline 1 |" in reply
    assert "Expect 1.0 GPU-minutes, and 2 min" in reply
    assert (executor.started, passed.status.state) == ([], "pending")


def test_plan_warns_of_new_tests_that_the_gate_would_not_run(repo):
    new = "\n\ndef test_new():\n    pass\n"
    edits = {f"tests/test_{name}.py": FILES[f"tests/test_{name}.py"] + new for name in ("long", "moe")}
    pr = repo.open_pull_request(edits | {"tests/test_orphan.py": new})
    pr.comment("/bot plan")
    assert "after the merge, in `H100-PyTorch-Post-Merge`: `test_long.py::test_new`." in pr.replies[-1]
    assert "no stage runs: `test_orphan.py::test_new`." in pr.replies[-1]


def test_a_push_spares_the_job_of_an_added_stage_with_an_interpreter_of_its_own(repo, executor):
    stage = "  - {name: CPU-Added, platform: cpu, list: l0_cpu, python: /opt/env/bin/python}\n"
    pr = repo.open_pull_request({TABLE: STAGES.replace("models:", f"{stage}models:")})
    executor.hold("CPU-Added")
    pr.comment("/bot run")
    pr.push({"README.md": "More.\n"})

    assert (executor.running, executor.cancelled) == (["CPU-Added-1"], [])


def test_an_adopted_job_that_turns_out_to_read_a_changed_file_runs_again(pr, bot, executor):
    executor.inputs["test_moe.py"] = {"read": ("README.md",)}
    executor.hold("H100")
    pr.comment("/bot run")
    pr.push({"README.md": "More.\n"})
    pr.comment("/bot run")
    assert executor.cancelled == []
    executor.outcomes["test_moe.py"] = ["passed", "failed"]
    executor.release()
    bot.settle()
    assert [executor.entries_run.count(entry) for entry in ("test_llama.py", "test_moe.py")] == [1, 2]
    assert pr.status.state == "failure"


def test_a_push_spares_a_job_whose_last_record_lacks_the_changed_file(pr, executor):
    executor.inputs["test_kernel.py"] = {"imported": ("lib/core.py",)}
    pr.comment("/bot run")
    pr.push(edit("core", "again"))
    executor.hold("H100")
    pr.comment("/bot run")
    pr.push(edit("parallel"))
    assert executor.running == ["H100-Triton-1"]


def test_going_back_to_an_earlier_variable_or_file_reuses_the_earlier_result(pr, executor):
    executor.inputs["test_moe.py"] = {"variables": ("LLM_MODELS_ROOT",), "imported": ("lib/moe.py",)}
    for root, note, entries in [("a", "1", 1), ("b", "1", 1), ("a", "1", 0), ("a", "2", 1), ("a", "1", 0)]:
        executor.forget()
        executor.variables = {"LLM_MODELS_ROOT": root}
        pr.push(edit("moe", note) | {"README.md": f"{root} {note} {entries}\n"})
        pr.comment("/bot run")
        assert executor.entries_run.count("test_moe.py") == entries
        assert ("since `LLM_MODELS_ROOT` changed: `test_moe.py`" in pr.replies[-1]) == (root == "b")


def test_where_only_jobs_know_the_variables_the_newest_one_speaks_for_the_platform(pr, executor, monkeypatch):
    monkeypatch.setattr(executor, "support", lambda stage: StageSupport())
    executor.inputs["test_moe.py"] = {"variables": ("LLM_MODELS_ROOT",)}
    pr.comment("/bot run")
    executor.variables = {"LLM_MODELS_ROOT": "new"}
    pr.comment("/bot run --disable-reuse-test --test test_llama.py")
    executor.forget()
    pr.comment("/bot run")
    assert executor.entries_run == ["test_moe.py"]


def test_equal_records_are_stored_once_and_few_results_stay_candidates(passed, bot):
    def count(query):
        with bot.context.database.read() as session:
            return session.scalar(query)

    records = count(select(func.count(StoredRecord.id)))
    for _ in range(9):
        passed.comment("/bot run --disable-reuse-test --test test_core.py")
    assert count(select(func.count(StoredRecord.id))) == records
    assert count(select(func.count(Result.reuse_key)).filter_by(entry="test_core.py")) == 8


@pytest.mark.parametrize(("read", "state"), [("README.md", "pending"), ("docs/other.txt", "success")])
def test_require_current_checks_a_move_during_the_run_against_what_it_read(
    repo, pr, bot, executor, read, state
):
    bot.configure(branches={"main": {"require_current": True}})
    executor.inputs["test_moe.py"] = {"read": (read,)}
    executor.hold("H100")
    pr.comment("/bot run")
    repo.push("main", {"README.md": "Moved.\n"})
    executor.release()
    bot.settle()
    assert pr.status.state == state


def test_an_adopted_failure_that_does_not_hold_runs_again_after_the_same_entries(repo, bot, executor):
    pr = repo.open_pull_request({CPU_LIST: listing("l0_cpu", ({}, ["test_core.py", "test_wide.py"]))})
    executor.inputs["test_wide.py"] = {"read": ("README.md",)}
    executor.outcomes["test_wide.py"] = lambda spec, entry: "failed" if len(spec.entries) > 1 else "passed"
    executor.hold("CPU-PyTorch")
    pr.comment("/bot run")
    pr.push({"README.md": "More.\n"})
    pr.comment("/bot run")
    executor.release()
    bot.settle()
    assert (executor.entries_run.count("test_wide.py"), pr.status.state) == (2, "failure")


def test_a_failed_audit_ends_the_reuse_of_every_pull_requests_pass(repo, bot, executor):
    bot.configure(post_merge_branches="main", audit_share=0)
    executor.inputs["test_core.py"] = {}
    pull_requests = [repo.open_pull_request({f"docs/{name}.txt": "More.\n"}) for name in "ab"]
    for pr in pull_requests:
        pr.comment("/bot run")
    for pr in pull_requests:
        pr.merge()
    bot.configure(audit_share=1)
    executor.inputs["test_core.py"], executor.outcomes["test_core.py"] = {"read": ("lib/moe.py",)}, "failed"
    repo.push("main", edit("moe"))

    later = repo.open_pull_request(edit("moe", "still broken"))
    later.comment("/bot run")
    assert later.status.state == "failure"


@pytest.mark.parametrize(("needs_the_others", "sizes"), [(True, [1, 8]), (False, [1, 8, 1])])
def test_on_a_branch_a_file_that_failed_by_itself_gets_its_folder_once(
    repo, bot, executor, needs_the_others, sizes
):
    bot.configure(post_merge_branches="main", audit_share=0)
    repo.push("main", {CPU_LIST: listing("l0_cpu", ({}, ["."]))})
    executor.forget()

    def outcome(spec, entry):
        return (
            "passed" if spec.platform != "cpu" or (needs_the_others and len(spec.entries) > 1) else "failed"
        )

    executor.outcomes["test_wide.py"] = outcome
    repo.push("main", {"tests/test_wide.py": "# Edited.\n"})
    for note in "ab":
        repo.push("main", {"README.md": note})
    assert [len(spec.entries) for spec in executor.for_verdicts if spec.stage == "CPU-PyTorch-1"] == sizes
