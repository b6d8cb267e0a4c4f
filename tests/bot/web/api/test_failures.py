"""The API's list of failures, which must agree with the reply."""

import base64

from bot.web.api import failures
from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.web.pages.fixtures import connect


def walk(client, path, **params):
    pages = [client.get(path, params=params).json()]
    while pages[-1]["next"]:
        pages.append(client.get(path, params=params | {"after": pages[-1]["next"]}).json())
    return [page["items"] for page in pages]


def test_a_tolerated_failure_is_listed_although_its_stage_passed(pr, bot, live, executor):
    bot.configure(tolerate_base_failures=True)
    executor.outcomes["test_core.py"] = executor.base_outcomes["test_core.py"] = "failed"
    pr.comment("/bot run")

    assert pr.status.state == "success"
    ((group,),) = walk(connect(live.app()), "/api/v1/pipelines/1/failures")
    assert group["cause"] == "fails_on_base"


def test_a_failure_names_the_other_sms_on_which_its_test_passed(pr, live, executor):
    executor.outcomes["B200-PyTorch-1", "test_moe.py"] = "failed"
    pr.comment("/bot run --disable-fail-fast --extra-stage B200-PyTorch")

    ((group,),) = walk(connect(live.app()), "/api/v1/pipelines/1/failures")
    assert [(failure["stage"], failure["passed_on"]) for failure in group["failures"]] == [
        ("B200-PyTorch-1", [90])
    ]


def test_a_stages_own_error_has_the_replys_advice_and_command(pr, bot, live, executor):
    executor.hold("H100-Triton")
    pr.comment("/bot run")
    executor.end("H100-Triton-1", [], complete=False, error="the set-up failed")
    bot.settle()

    stages = connect(live.app()).get("/api/v1/pipelines/1").json()["stages"]
    (stage,) = [stage for stage in stages if stage["command"]]
    assert stage["command"] == "stagebot run --stage-list H100-Triton"
    assert stage["advice"] and stage["advice"] in pr.replies[-1]


def test_failures_and_flakes_come_in_pages_that_lose_none(pr, live, executor, monkeypatch):
    def mixed(spec, entry):
        outcomes = {"a": "failed", "b": "failed", "c": "flaky"}
        tests = tuple(TestReport(id=f"{entry.text}::{n}", outcome=outcome) for n, outcome in outcomes.items())
        return EntryReport(entry=entry.text, outcome="failed", tests=tests)

    files = ["test_core.py", "test_llama.py", "test_moe.py"]
    executor.outcomes |= dict.fromkeys(files, mixed) | {"test_kernel.py": "error"}
    pr.comment("/bot run --disable-fail-fast")
    pr.comment("/bot run --disable-fail-fast --test test_moe.py")
    client = connect(live.app())

    def names(**params):
        pages = walk(client, "/api/v1/pipelines/1/failures", **params)
        return len(pages), sorted(f["name"] for page in pages for group in page for f in group["failures"])

    everything = sorted(["test_kernel.py", *(f"{file}::{name}" for file in files for name in "ab")])
    assert names() == (1, everything)
    assert names(limit=1) == (4, everything)
    monkeypatch.setattr(failures, "ENOUGH_FAILURES", 3)
    assert names() == (2, everything)

    flakes = [(flake["test"], flake["count"]) for (flake,) in walk(client, "/api/v1/flakes", limit=1)]
    assert flakes == [("test_moe.py::c", 2), ("test_core.py::c", 1), ("test_llama.py::c", 1)]
    # A test's id may hold a secret, and nothing masks it inside a key.
    key = client.get("/api/v1/flakes", params={"limit": 1}).json()["next"]
    assert b"test_moe" not in base64.urlsafe_b64decode(key + "==")


def test_an_entrys_own_error_is_listed_beside_its_failed_test_as_in_the_reply(pr, live, executor):
    def fails_twice(spec, entry):
        test = TestReport(id="test_core.py::test_it", outcome="failed", message="assert 1 == 2")
        return EntryReport(entry=entry.text, outcome="failed", message="coverage is too low", tests=(test,))

    executor.outcomes["test_core.py"] = fails_twice
    pr.comment("/bot run")

    (groups,) = walk(connect(live.app()), "/api/v1/pipelines/1/failures")
    listed = {(g["message"], f["name"], f["is_test"]) for g in groups for f in g["failures"]}
    assert listed == {
        ("assert 1 == 2", "test_core.py::test_it", True),
        ("coverage is too low", "test_core.py", False),
    }
    assert all(message in pr.replies[-1] for message, _, _ in listed)
