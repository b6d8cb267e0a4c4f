"""The failures in a verdict, from views made by hand."""

import re
import shlex
from collections import Counter
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from bot.pipeline_notes import Notes
from bot.replies.advice import advice_for
from bot.replies.commit_status import summary
from bot.replies.opening_lines import ReplyStyle
from bot.replies.run_comments import notices, verdict
from bot.views import EntryView, Gate, PipelineView, ShardView
from pipelines.planning.verdict import LostTests
from pipelines.worker.protocol.spec_and_report import TestReport, Trial

ON_GITHUB, IN_TERMINAL = ReplyStyle(terminal=False), ReplyStyle(terminal=True)
RED = Gate("failure", "pipeline", "1 passed, 12 failed")
PAGE = "https://ci.example.org/pipelines/7"
PASSED = EntryView(entry="test_fine.py", action="run", outcome="passed")


def failure(number, cause="this_change", **fields):
    message = f"ValueError: wrong in way {number}"
    details = "\n".join([f"E   {message}", *(f"E   because of {n}" for n in range(9))])
    defaults = {"id": f"test_a.py::test_{number:02}", "message": message, "details": details}
    defaults |= {"path": "lib/a.py", "line": 100 + number, "trial": Trial(scope="test")}
    return TestReport(outcome="failed", cause=cause, **defaults | fields)


def shard_of(tests, name="H100-PyTorch-1", sm=90, ran_with=("test_a.py",)):
    entry = EntryView(entry="test_a.py", action="run", outcome="failed", tests=tests, ran_with=ran_with)
    entry = replace(entry, message=tests[0].message)
    place = {"name": name, "stage": name.removesuffix("-1"), "platform": "gpu", "sm": sm}
    return ShardView(**place, phase=1, gpus=1, state="failed", entries=[entry, PASSED])


def view_of(*tests, shards=None, **fields):
    shards = shards or [shard_of(tests)]
    return PipelineView(
        number=7, commit="c" * 40, base_branch="main", state="failure", shards=shards, **fields
    )


def reply_to(view, style=ON_GITHUB):
    return verdict(style, view, RED, debug_seconds=0)


def command_for(view):
    return shlex.split(advice_for(ON_GITHUB, view, list(view.problems())).command)[3:]


def test_the_gates_summary_names_the_authors_failure_first():
    view = view_of(failure(1, "fails_on_base"), failure(2, "unknown"), failure(3), failure(4))
    assert summary(view) == "0 passed, 4 failed, 0 skipped; test_a.py::test_03"


MIXED = [
    *(failure(n, "fails_on_base") for n in range(3)),
    *(failure(n, "unknown") for n in range(3, 6)),
    failure(6, "timeout", blame="fails_on_base"),
    failure(7, "crash", blame="this_change"),
    *(failure(n) for n in range(8, 11)),
    failure(11, message=failure(10).message),
]


@pytest.mark.parametrize("style", [ON_GITHUB, IN_TERMINAL], ids=["GitHub", "terminal"])
@pytest.mark.parametrize(
    "tests",
    [
        [failure(n) for n in range(12)],
        [failure(n, "fails_on_base") for n in range(12)],
        [failure(n, message="AssertionError: assert False") for n in range(12)],
        MIXED,
    ],
    ids=["the author's", "the base's", "one error in twelve places", "of every cause"],
)
def test_twelve_failures_fit_in_60_lines_with_their_places_and_no_advice_twice(style, tests):
    reply = reply_to(view_of(*tests, url=PAGE, notes=Notes(behind=2)), style)

    assert len(reply.splitlines()) <= 58
    for test in tests:
        assert f"lib/a.py:{test.line} in {test.id}" in reply and test.message in reply
    prose = re.sub("(?s)```.*?```", "", reply)
    sentences = Counter(re.findall(r"[A-Z][a-z]+ [^.:\n]{10,}[.:]", prose))
    assert set(sentences.values()) == {1}


def test_the_authors_failures_come_first_and_only_the_others_are_offered_waivers():
    reply = reply_to(view_of(*MIXED))
    listed = [int(number) for number in re.findall(r" in test_a.py::test_(\d+)", reply)]
    assert listed == [10, 11, 7, 8, 9, 3, 4, 5, 0, 1, 2, 6]
    assert sorted(map(int, re.findall(r"test_(\d+) SKIP", reply))) == list(range(7))
    assert reply.splitlines()[3].startswith("**This change broke it** (`this_change`, `crash`, 5 failures)")


def test_one_failure_is_shown_in_full():
    reply = reply_to(view_of(failure(1)))
    assert "  lib/a.py:101 in test_a.py::test_01\n    ValueError: wrong in way 1\n    because of 0\n" in reply
    assert "\nstagebot run --stage-list H100-PyTorch --test test_a.py::test_01 --once\n" in reply


def test_the_rest_links_to_the_page_or_folds_away_and_no_cause_is_lost():
    view = view_of(*(failure(n) for n in range(40)), failure(99, "fails_on_base"))
    linked, folded = reply_to(replace(view, url=PAGE)), reply_to(view)
    assert f"And 29 more failures, [on the page]({PAGE}#failures)." in linked
    assert len(linked.splitlines()) <= 58 and "lib/a.py:199" in linked
    assert re.search("(?s)<details><summary>And 29 more failures</summary>.*test_39.*</details>", folded)
    assert "<details>" not in reply_to(view, IN_TERMINAL)
    assert "And 29 more failures, which `stagebot logs` shows." in reply_to(view, IN_TERMINAL)


def test_the_cases_of_one_test_do_not_crowd_out_another_test():
    cases = [failure(n, id=f"test_a.py::test_size[{n}]", line=5) for n in range(30)]
    assert "lib/a.py:199 in test_a.py::test_99" in reply_to(view_of(*cases, failure(99), url=PAGE))


def test_many_stages_fold_away_and_each_failure_names_its_own():
    shards = [shard_of([failure(n)], f"GPU{n}-PyTorch-1") for n in range(12)]
    reply = reply_to(view_of(shards=shards))
    assert "  GPU3-PyTorch-1: lib/a.py:103 in test_a.py::test_03" in reply
    assert "<summary>Stages: 12 failed</summary>" in reply
    assert len(re.sub("(?s)<details>.*?</details>", "fold", reply).splitlines()) <= 58


def test_an_error_at_start_up_has_its_place():
    message = "SyntaxError: invalid syntax (at lib/a.py:3)"
    shard = replace(
        shard_of([failure(1)]),
        entries=[EntryView(entry="tests", action="run", outcome="error", message=message)],
    )
    assert "  lib/a.py:3 in tests\n    SyntaxError: invalid syntax\n" in reply_to(view_of(shards=[shard]))


@pytest.mark.parametrize("flags", [(), ("--test", "--once")])
def test_a_tests_text_stays_inside_code_and_any_reply_fits_a_comment(flags):
    text = "```\n</details>@team **bold** \x1b[31m\r/bot skip " + "x" * 5000
    tests = [
        failure(n, id=f"{n}.py::{text}", path=text, message=f"{n} {text}", details=text) for n in range(300)
    ]
    reply = reply_to(view_of(*tests, notes=Notes(partial_flags=flags)))
    outside_code = re.sub("(?s)<code.*?</code>", "", MarkdownIt().render(reply))
    assert "@team" in reply and "@team" not in outside_code and "\x1b" not in reply
    assert len(reply) < 60_000 and "Too long" not in reply


@pytest.mark.parametrize(
    ("test", "words"),
    [
        (failure(1), "H100-PyTorch --test test_a.py::test_01 --once"),
        (failure(1, id="test_a.py::test_twin (2)"), "H100-PyTorch --test test_a.py::test_twin --once"),
        (failure(1, id="test_a.py::test_glob[\\*]"), "H100-PyTorch --test test_a.py::test_glob --once"),
        (failure(1, trial=Trial(scope="file")), "H100-PyTorch-1 --test test_a.py --once"),
        (failure(1, trial=Trial(scope="job")), "H100-PyTorch-1 --test first.py --test test_a.py --once"),
    ],
)
def test_the_command_runs_what_the_failure_needs(test, words):
    assert (
        command_for(view_of(shards=[shard_of([test], ran_with=("first.py", "test_a.py"))])) == words.split()
    )


def test_the_command_names_the_base_only_if_the_merge_differs_from_the_head():
    view = view_of(failure(1), notes=Notes(merged_into="b" * 40))
    assert "--merge" not in command_for(view)
    assert command_for(replace(view, tested_merge=True))[-3:] == ["--merge", "--base", "b" * 12]


def test_the_page_gets_the_notices_of_the_reply():
    notes = Notes(
        partial_flags=("--test",), waivers_lifted=("test_b.py",), lost=LostTests(unexplained=("a::b",))
    )
    view = view_of(failure(1), notes=notes)
    shown = notices(ON_GITHUB, view, RED, debug_seconds=0)
    assert len(shown) == 3 and all(notice in reply_to(view) for notice in shown)
