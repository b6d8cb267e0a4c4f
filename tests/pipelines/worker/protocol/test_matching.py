import random
import re

import pytest

from pipelines.worker.protocol.matching import containers, covers, selected, waiver_for, wildcard_match
from pipelines.worker.protocol.spec_and_report import TestFilter, WaiverRule

TEST = "unit/moe/test_moe.py::TestFp4::test_route[a/b::c-8]"


def test_wildcards_agree_with_a_regular_expression():
    rng = random.Random(1)
    for _ in range(5000):
        pattern = "".join(rng.choices("ab[]?**", k=rng.randrange(7)))
        text = "".join(rng.choices("aab[]?", k=rng.randrange(7)))
        expected = re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text) is not None
        assert wildcard_match(pattern, text) == expected, (pattern, text)


def test_a_pattern_covers_a_test_when_it_matches_something_that_holds_it():
    rng = random.Random(2)
    for _ in range(5000):
        pattern = "".join(rng.choices(["a", "b", "/a", "::", "[", "]", "*", "*"], k=rng.randint(1, 5)))
        test_id = "".join(rng.choices(["a", "b", "/a", "::a", "[b]"], k=rng.randint(1, 6)))
        assert covers(pattern, test_id) == any(wildcard_match(pattern, one) for one in containers(test_id))


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    assert not covers("*a" * 500 + "*b*", "a/" * 1000)


def test_containers_end_at_the_parameters():
    assert containers(TEST) == [
        "unit",
        "unit/moe",
        "unit/moe/test_moe.py",
        "unit/moe/test_moe.py::TestFp4",
        "unit/moe/test_moe.py::TestFp4::test_route",
        TEST,
    ]


@pytest.mark.parametrize(
    "pattern", [*containers(TEST), "*", ".", "unit/moe/", "./unit", "*test_route", "unit/*::TestFp*", "*-8]"]
)
def test_what_holds_a_test_covers_it(pattern):
    assert covers(pattern, TEST)


@pytest.mark.parametrize(
    "pattern", ["uni", "UNIT", "moe", "unit/moe/test_moe.py::TestFp", "*test_route[a", "*test_route[ab]*"]
)
def test_a_mere_prefix_covers_nothing(pattern):
    assert not covers(pattern, TEST)


def test_the_last_matching_rule_wins():
    rules = [WaiverRule(pattern="unit"), WaiverRule(pattern=TEST, marker="XFAIL"), WaiverRule(pattern="x")]
    assert waiver_for(TEST, "unit", rules) is rules[1]


def test_a_rule_with_options_covers_only_its_own_entry():
    rules = [WaiverRule(pattern='unit -k "route"')]
    assert waiver_for(TEST, 'unit -k "route"', rules) is rules[0]
    assert waiver_for(TEST, "unit", rules) is None


def test_a_model_narrows_a_rule_and_ignores_case():
    assert waiver_for(TEST, "unit", [WaiverRule(pattern="unit", model_patterns=("*testfp4*",))])
    assert not waiver_for(TEST, "unit", [WaiverRule(pattern="unit", model_patterns=("*llama*",))])


def test_a_filter_needs_every_piece_of_one_pattern_and_the_model():
    assert selected(TEST, TestFilter())
    assert selected(TEST, TestFilter(patterns=("nothing", "ROUTE moe*fp4")))
    assert not selected(TEST, TestFilter(patterns=("route llama",)))
    assert not selected(TEST, TestFilter(patterns=("route",), model_patterns=("*llama*",)))
