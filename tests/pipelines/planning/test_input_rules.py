"""Which changes to a tree reach which entry's fingerprint."""

import random

import pytest
from pathspec import PathSpec

from pipelines.catalog.model import Entry, InputRule, Platform, Stage, StageTable
from pipelines.catalog.path_patterns import matching_paths
from pipelines.git import Git
from pipelines.planning.input_rules import Inputs

CPU = Platform(name="cpu")
TESTS = Stage(name="CPU-Tests", platform=CPU, list="l0")
BUILD = Stage(name="CPU-Build", kind="build", platform=CPU, run="make")
PATHS = [
    "core.py",
    "a.py",
    "b.py",
    "docs/x.md",
    "tests/test_a.py",
    "tests/sub/test_b.py",
    "tests/sub/conftest.py",
]
RULES = {("docs/", "tests/"): (), ("a.py",): ("test_a.py",), ("b.py",): ("sub/",)}


def table(rules):
    inputs = tuple(InputRule(paths=paths, affects=affects) for paths, affects in rules.items())
    return StageTable(platforms={"cpu": CPU}, stages=(BUILD, TESTS), inputs=inputs)


def digests(tree, rules, added=()):
    inputs = Inputs(tree, table(rules), added=added)
    entries = {"a": "test_a.py::test_x[1]", "b": "sub/test_b.py", "sub": "sub"}
    found = {
        name: inputs.of_entry(TESTS, Entry(text=text, targets=(text,))) for name, text in entries.items()
    }
    found["build"] = inputs.of_entry(BUILD, Entry(text="CPU-Build"))
    return {name: inputs.digest(reach) for name, reach in found.items()}


def reached(path, rules=RULES, added=(), extra=None):
    tree = dict.fromkeys(PATHS, "100644 blob 1") | (extra or {})
    before, after = digests(tree, rules, added), digests(tree | {path: "100644 blob 2"}, rules, added)
    return {name for name in before if before[name] != after[name]}


EVERYTHING = {"a", "b", "sub", "build"}


@pytest.mark.parametrize(
    ("path", "entries"),
    [
        ("core.py", EVERYTHING),
        ("new/unnamed.c", EVERYTHING),
        ("docs/x.md", set()),
        ("a.py", {"a", "build"}),
        ("b.py", {"b", "sub", "build"}),
        ("tests/test_a.py", {"a"}),
        ("tests/sub/data.json", {"sub"}),
        ("tests/sub/conftest.py", {"b", "sub"}),
        ("tests/conftest.py", {"a", "b", "sub"}),
        ("test_lists/waives.txt", set()),
        ("test_lists/setup.sh", EVERYTHING),
    ],
)
def test_a_file_affects_every_entry_unless_a_rule_narrows_it(path, entries):
    assert reached(path) == entries


def test_without_rules_any_change_voids_everything():
    assert reached("docs/x.md", {}) == EVERYTHING


def test_the_targets_of_several_rules_add_up():
    assert reached("a.py", RULES | {("/a.py",): ("test_b.py",), ("a.*",): ()}) == EVERYTHING


def test_an_affects_that_matches_no_file_narrows_nothing():
    assert reached("a.py", {("a.py",): ("test_gone.py",)}) == EVERYTHING


def test_an_added_test_file_is_a_target_of_every_rule_that_has_targets():
    assert reached("a.py", added=["tests/sub/test_b.py"]) == EVERYTHING
    assert reached("docs/x.md", added=["tests/sub/test_b.py"]) == set()


def test_a_test_file_that_is_a_link_may_depend_on_anything():
    assert reached("docs/x.md", extra={"tests/test_a.py": "120000 blob 1"}) == {"a"}


def test_renames_deletions_modes_links_and_submodules_count(tmp_path):
    git = Git(tmp_path)
    git.run("init", "--quiet")
    (tmp_path / "content").write_text("same")
    blob = git.run("hash-object", "-w", "content")
    variants = [
        [f"100644,{blob},one"],
        [f"100644,{blob},tw\to \u00e9"],
        [],
        [f"100755,{blob},one"],
        [f"120000,{blob},one"],
        [f"160000,{'1' * 40},one"],
        [f"160000,{'2' * 40},one"],
    ]
    found = set()
    for rows in variants:
        git.run("read-tree", "--empty")
        for row in rows:
            git.run("update-index", "--add", "--cacheinfo", row)
        found.add(digests(git.files(git.run("write-tree")).tree, RULES)["a"])
    assert len(found) == len(variants)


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


def test_upstreams_unittest_files_are_their_entries_own_and_can_be_a_rules_targets():
    rules = table({("tests/",): (), ("a.py",): ("unittest/", "test_b.py")}).inputs
    upstream = StageTable(tests_root="tests/integration/defs", platforms={}, stages=(), inputs=rules)
    paths = ["a.py", "tests/unittest/test_a.py", "tests/integration/defs/test_b.py"]
    inputs = Inputs(dict.fromkeys(paths, "100644 blob 1"), upstream)
    reach = inputs.of_entry(TESTS, Entry(text="", targets=("unittest/test_a.py",)))

    assert inputs.group(paths).affecting([reach]) == paths[:2]
