"""The search for tests."""

import pytest

from pipelines.worker.protocol.spec_and_report import EntryReport, TestReport
from tests.bot.service_harness import REPOSITORY
from tests.bot.web.pages.fixtures import connect
from tests.bot.web.pages.scene import FLAKY, SECRET

NAMES = [
    "test_a[100%]",
    "test_a[1000]",
    "testXa",
    "test_b[\u00c9t\u00e9]",
    "test_b[a\\b]",
    f"test_c[{SECRET}]",
    "test_d",
]


def test_a_match_has_its_last_run_and_its_flakes(api):
    (match,) = api("/tests", q="sampling")["items"]
    assert (match["repository"], match["test"], match["flakes"]) == (REPOSITORY, FLAKY, 1)
    for match in api("/tests", q="test_it")["items"]:
        assert match["last_run"] == api("/test-runs", repository=REPOSITORY, test=match["test"])["items"][0]


def test_words_match_as_they_are_in_any_case_and_order_and_never_a_secret(pr, live, executor):
    tests = tuple(TestReport(id=f"test_core.py::{name}", outcome="passed") for name in NAMES)
    executor.outcomes["test_core.py"] = EntryReport(entry="test_core.py", outcome="passed", tests=tests)
    pr.comment("/bot run")
    client = connect(live.app())

    def found(words, **params):
        page = client.get("/api/v1/tests", params={"q": words, "limit": 1} | params).json()
        rest = found(words, after=page["next"]) if page["next"] else []
        return [match["test"].partition("::")[2] for match in page["items"]] + rest

    assert found("0%") == ["test_a[100%]"]
    assert sorted(found("::test_a")) == ["test_a[100%]", "test_a[1000]"]
    assert found(" \u00e9T\u00c9\tCORE ") == found("*core*\u00e9t*") == [NAMES[3]]
    assert found("a\\b") == [NAMES[4]]
    assert len(found("test_core.py")) == len(NAMES)
    assert found("test_c[") == ["test_c[***]"]
    assert found(f"test_c[{SECRET[:4]}") == found("") == []


@pytest.mark.parametrize(("words", "status"), [("a " * 500, 200), ("a" * 1_001, 400)])
def test_a_search_has_a_longest_text(client, words, status):
    assert client.get("/tests", params={"q": words}).status_code == status
