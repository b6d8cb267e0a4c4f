"""Seeded random catalogs over one small suite, judged by the matcher, by pytest and by the real worker."""

import contextlib
import random
from itertools import combinations

import pytest

from pipelines.catalog.mapping.entry_filter import filter_entries
from pipelines.catalog.mapping.fewest_stages import smallest_hitting_set
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.static_tests.finder import StaticTestFinder
from pipelines.worker.protocol.matching import containers, covers, in_model, selected, waiver_for
from pipelines.worker.protocol.spec_and_report import TestFilter
from tests.pipelines.catalog.repositories import LIST, MemoryFiles, open_catalog, repository, stagebot, write
from tests.pipelines.worker.job_harness import JobHarness

MODULE = """\
import os, pytest

@pytest.fixture(autouse=True)
def note(request):
    with open(os.path.join(os.environ["NOTES"], "ran"), "a") as file:
        print(request.node.nodeid.removeprefix("tests/"), file=file)

SIZES = [1, pytest.param(2, id="two")]

@pytest.mark.parametrize("model", ["gpt_oss_20b", "llama/8b"])
@pytest.mark.parametrize("size", SIZES)
def test_run(model, size): pass

def test_run_long(): pass

class TestGPTOSS:
    @pytest.mark.parametrize("a, b", [(True, None)])
    def test_w4(self, a, b): pass
"""
NAMES = [
    *(f"test_run[{size}-{model}]" for size in (1, "two") for model in ("gpt_oss_20b", "llama/8b")),
    "test_run_long",
    "TestGPTOSS::test_w4[True-None]",
]
FILES = ["test_top.py", "unit/test_llama.py", "unit/deep/test_moe.py"]
SUITE = {f"tests/{file}": MODULE for file in FILES}
TESTS = [f"{file}::{name}" for file in FILES for name in NAMES]
NODES = sorted({node for test in TESTS for node in containers(test)})
SCOPES = ["", "", "full:sm90/", "full:sm100-sm120/", "full:H100/", "full:B200/", "full:RTX5090-PyTorch-1/"]
CONDITIONS = ["", "terms: {stage: pre_merge}", "terms: {stage: post_merge}", "wildcards: {gpu: '*h100*'}"]


def random_pattern(rng):
    node = rng.choice(NODES)
    start, end = sorted(rng.sample(range(len(node) + 1), 2))
    return rng.choice(
        [node, node, node, "*", f"{node[:end]}*", f"{node[:start]}*{node[end:]}", f"*{node[start:]}"]
    )


def random_repository(rng):
    entries = [
        rng.choice([*rng.sample(NODES, 3), 'unit -k "run"', "test_top.py unit/deep"]) for _ in range(6)
    ]
    blocks = (f"- condition: {{{rng.choice(CONDITIONS)}}}\n  tests:\n  - {entry}\n" for entry in entries)
    waives = (
        rng.choice(SCOPES)
        + rng.choice(["", "", "", "model:llama/", "model:gpt-oss-20b/"])
        + rng.choice([random_pattern(rng), random_pattern(rng), rng.choice(entries)])
        + rng.choice([" SKIP", " SKIP", " SKIP", " XFAIL", ' SKIP (x) error="oom"'])
        for _ in range(rng.randint(2, 6))
    )
    return repository(waives="\n".join(waives), files=SUITE | {LIST: "l0:\n" + "".join(blocks)})


def held_by(entry):
    tests = [test for test in TESTS if any(covers(target, test) for target in entry.targets)]
    return [test for test in tests if not entry.options or "run" in test]


def test_the_source_shows_the_ids_that_the_suite_has():
    assert sorted(test.id for test in StaticTestFinder(MemoryFiles(SUITE), "tests").tests_in(".")) == sorted(
        TESTS
    )


def test_the_index_loses_no_waiver_and_skips_whole_entries_only_rightly():
    rng = random.Random(1)
    waived = wholly = 0
    for _ in range(300):
        catalog, _ = open_catalog(random_repository(rng))
        stage = catalog.table.stages[1]
        in_scope = [
            one for one in catalog.waivers if one.scope in (None, "H100") and one.sms in (None, (90, 90))
        ]
        for entry in catalog.entries(stage):
            rules = [
                waiver_for(test, entry.text, list(map(catalog.rule, in_scope))) for test in held_by(entry)
            ]
            given = catalog.spec(stage, entry).waivers
            assert [waiver_for(test, entry.text, given) for test in held_by(entry)] == rules
            waived += any(rules)
            if catalog.wholly_waived(stage, entry):
                wholly += 1
                assert all(rule and rule.marker == "SKIP" and rule.error is None for rule in rules)
    assert waived > wholly > 50


def test_narrowing_keeps_exactly_the_entries_with_a_selected_test():
    rng = random.Random(2)
    words = ["run_long", "two llama", "test_w4", "moe", "8b]", "test_top.py::test_run", "unit/deep"]
    for _ in range(100):
        catalog, files = open_catalog(random_repository(rng))
        stage = catalog.table.stages[1]
        patterns, models = rng.sample(words, rng.randint(1, 2)), rng.sample(["llama"], rng.randint(0, 1))
        wanted = TestFilter(patterns=tuple(patterns), model_patterns=("*llama*",) * len(models))
        kept = dict(filter_entries(Mapper(catalog, files), stage, patterns=patterns, models=models))
        for entry in catalog.entries(stage):
            expected = [test for test in held_by(entry) if selected(test, wanted)]
            assert (entry in kept) == bool(expected) or (entry.options and not expected)
            if entry in kept:
                assert [
                    test for test in held_by(entry) if selected(test, kept[entry] or TestFilter())
                ] == expected


@pytest.mark.parametrize("seed", range(8))
def test_mapping_agrees_in_both_directions(seed, tmp_path):
    rng = random.Random(seed)
    contents = random_repository(rng)
    catalog, _ = open_catalog(contents)
    write(tmp_path, contents)
    listed = {}
    for stage in catalog.table.stages:
        for shard in stage.shard_names:
            lines = stagebot(tmp_path, "map", "--stages", shard).lines
            listed[shard] = [word for line in lines for word in line.partition(" -k")[0].split()]
    for test in rng.sample(TESTS, 8):
        expected = [shard for shard, targets in listed.items() if any(covers(one, test) for one in targets)]
        assert stagebot(tmp_path, "map", "--tests", test).lines == sorted(expected)


@pytest.mark.parametrize("seed", range(10))
def test_the_matrix_says_what_the_matcher_does(seed, tmp_path):
    contents = random_repository(random.Random(seed))
    contents[LIST] = contents[LIST].replace(' -k "run"', "")
    catalog, _ = open_catalog(contents)
    for cell in stagebot(write(tmp_path, contents), "waivers", "--matrix", "--json").json:
        [stage] = [stage for stage in catalog.table.stages if stage.platform.sm == cell["sm"]]
        runs = {}
        for entry in catalog.entries(stage):
            for test in held_by(entry):
                if in_model(test, catalog.table.models[cell["model"]]):
                    plain = not waiver_for(test, entry.text, catalog.spec(stage, entry).waivers)
                    runs[test] = runs.get(test, False) or plain
        states = {(): "in no stage", (True,): "covered", (False,): "waived", (False, True): "partly waived"}
        assert cell["state"] == states[tuple(sorted(set(runs.values())))]


@pytest.mark.parametrize(
    "seeds", [range(10), pytest.param(range(10, 40), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_the_worker_skips_exactly_what_waivers_shows(seeds, tmp_path, monkeypatch):
    skipped = ran = 0
    with contextlib.closing(JobHarness(tmp_path, monkeypatch)) as harness:
        for seed in seeds:
            rng = random.Random(seed)
            contents = random_repository(rng)
            # Each test is in one entry, so that whether it ran is the doing of that entry's waivers.
            contents[LIST] = f"l0:\n- tests: {rng.choice([FILES, ['unit', FILES[0]], TESTS])}\n"
            harness.commit(contents)
            catalog, _ = open_catalog(contents)
            stage = rng.choice(catalog.table.stages[1:])
            (harness.notes / "ran").write_text("")
            ended = harness.run(*(catalog.spec(stage, entry) for entry in catalog.entries(stage)))
            really_ran = (harness.notes / "ran").read_text().split()
            assert sorted(ended.tests) == sorted(TESTS)
            for test in TESTS:
                shown = stagebot(
                    harness.repository, "waivers", "--json", "--stage", stage.name, "--test", test
                ).json
                skips = bool(shown) and shown[-1]["marker"] == "SKIP" and shown[-1]["error"] is None
                assert (test not in really_ran) == skips, (seed, test)
                assert ended.tests[test].outcome == "waived" or not skips
                assert ended.tests[test].outcome == "passed" or shown
                skipped, ran = skipped + skips, ran + (not skips)
    assert skipped and ran


def test_no_fewer_stages_would_do():
    rng = random.Random(5)
    for _ in range(200):
        sets = [frozenset(rng.sample(range(7), rng.randint(1, 3))) for _ in range(rng.randint(1, 9))]
        chosen = smallest_hitting_set(sets)
        assert all(one.intersection(chosen) for one in sets)
        assert not any(
            all(one.intersection(less) for one in sets) for less in combinations(range(7), len(chosen) - 1)
        )
