"""Which imported modules the `inputs` rules spare which test files from."""

import random

import pytest
from pathspec import PathSpec

from pipelines.catalog.model import InputRule, StageTable
from pipelines.catalog.path_patterns import matching_paths
from pipelines.planning.input_rules import InputRules

TESTS = {"a": "tests/test_a.py", "b": "tests/sub/test_b.py", "generated": "/"}
RULES = {("tools/", "tests/"): (), ("a.py",): ("test_a.py",), ("b.py",): ("sub/",)}


def table(rules, **fields):
    inputs = tuple(InputRule(paths=paths, affects=affects) for paths, affects in rules.items())
    return StageTable(platforms={}, stages=(), inputs=inputs, **fields)


def affected(module, rules=RULES, added=()):
    found = InputRules.of(table(rules), list(TESTS.values()), added=added)
    return {name for name, test in TESTS.items() if not found.sparing(module, [test])}


@pytest.mark.parametrize(
    ("module", "tests"),
    [
        ("core.py", set(TESTS)),
        ("tools/x.py", set()),
        ("a.py", {"a", "generated"}),
        ("b.py", {"b", "generated"}),
        ("tests/sub/helper.py", set()),
        ("tests/sub/__init__.py", {"b"}),
        ("tests/sub/conftest.py", {"b", "generated"}),
        ("tests/conftest.py", set(TESTS)),
    ],
)
def test_a_module_affects_every_test_unless_a_rule_narrows_it(module, tests):
    assert affected(module) == tests


def test_the_targets_of_several_rules_add_up():
    assert affected("a.py", RULES | {("/a.py",): ("test_b.py",), ("a.*",): ()}) == set(TESTS)


def test_an_affects_that_matches_no_file_narrows_nothing():
    assert affected("a.py", {("a.py",): ("test_gone.py",)}) == set(TESTS)


def test_an_added_test_file_is_a_target_of_every_rule_that_has_targets():
    assert affected("a.py", added=[TESTS["b"]]) == set(TESTS)
    assert affected("tools/x.py", added=[TESTS["b"]]) == set()


@pytest.mark.parametrize("seed", range(3))
def test_patterns_match_as_pathspec_does_without_the_short_cut(seed):
    draw = random.Random(seed)
    names = ["a", "ab", "b.py", "a b", "[a]", "docs", "!a", "#a"]
    paths = sorted({"/".join(draw.choices(names, k=draw.randint(1, 3))) for _ in range(150)})
    pieces = ["a", "b", ".py", "*", "**", "/", "?", "[ab]", "[!a]", "docs", "\\!", "\\[", "\\ ", "!", "]"]
    for _ in range(200):
        patterns = ["".join(draw.choices(pieces, k=draw.randint(1, 4))) for _ in range(draw.randint(1, 3))]
        try:
            expected = set(PathSpec.from_lines("gitignore", patterns).match_files(paths))
        except ValueError:
            continue
        assert matching_paths(patterns, paths) == expected, patterns


def test_upstreams_unittest_files_can_be_a_rules_targets():
    upstream = table({("a.py",): ("unittest/",)}, tests_root="tests/integration/defs")
    tests = ["tests/unittest/test_a.py", "tests/integration/defs/test_b.py"]
    rules = InputRules.of(upstream, tests)

    assert [test for test in tests if rules.sparing("a.py", [test])] == tests[1:]
