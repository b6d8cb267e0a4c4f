"""Files as editors really save them, and files that are meant to hurt."""

import random
import re

import pytest

from pipelines.catalog.formats.text import MAX_FILE_BYTES, MAX_LINE_LENGTH
from pipelines.catalog.load import load_table
from pipelines.catalog.trtllm.stage_rows import read_rows
from pipelines.errors import InputError
from tests.pipelines.catalog.repos import LIST, TABLE, WAIVES, MemoryFiles, opened, repository
from tests.pipelines.catalog.test_upstream import PIPELINE

CLEAN = {
    "test_lists/stages.yml": TABLE,
    LIST: """\
version: 0.0.1
l0:
- condition:
    ranges:
      system_gpu_count:
        gte: 1
    terms:
      stage: pre_merge
  tests:
  - test_attention.py TIMEOUT (90) ISOLATION
  - models -k "w4" # a comment
""",
    WAIVES: """\
full:sm120/test_attention.py::test_sinks[window] SKIP (bug) owner=@maintainer
models -k "w4" XFAIL (bug) error="max"
""",
}


def tabbed(width):
    return lambda text: re.sub(r"(?m)^ +", lambda blanks: blanks[0].replace(" " * width, "\t"), text).encode()


SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "no last line end": lambda text: text.rstrip().encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t \n\n").encode(),
    "tabs between words": lambda text: re.sub(
        r"(?<=\S) (?=SKIP|XFAIL|TIME|ISO|[(#]|-k|own)", "\t", text
    ).encode(),
    "tabs after dashes": lambda text: text.replace("  - ", "  -\t").encode(),
    "tabs of 2": tabbed(2),
    "tabs of 4": tabbed(4),
    "tabs of 8": tabbed(8),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "lower-case markers": lambda text: re.sub(
        "SKIP|XFAIL|TIMEOUT|ISOLATION", lambda m: m[0].lower(), text
    ).encode(),
    "SM120": lambda text: text.replace("sm120", "SM120").encode(),
}


def meaning(contents):
    catalog, _ = opened(contents)
    stages = [
        (stage, [(entry.written, catalog.spec(stage, entry)) for entry in catalog.entries(stage)])
        for stage in catalog.table.stages
    ]
    return stages, catalog.table.models, [waiver.owner for waiver in catalog.waivers], catalog.findings


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_saved_another_way_reads_as_the_clean_one(way):
    stages, *_, findings = clean = meaning(CLEAN)
    assert [len(spec.waivers) for _, spec in stages[-1][1]] == [1, 1] and not findings
    assert meaning({path: SAVED_AS[way](text) for path, text in CLEAN.items()}) == clean


def bomb(merging=False):
    wrap = "{{<<: [{}]}}" if merging else "[{}]"
    levels = (f"a{n + 1}: &a{n + 1} " + wrap.format(", ".join([f"*a{n}"] * 9)) for n in range(30))
    return "a0: &a0 {k: v}\n" + "\n".join(levels)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bomb(), "aliases expand"),
        (bomb(merging=True), "aliases expand"),
        ("a: &a " + "x" * 100_000 + "\nb: [" + "*a, " * 1000 + "]", "aliases expand"),
        ("a: &a [*a]", "no anchor"),
        ("[" * 1_000_000, "nest"),
        ("[" * 40 + "]" * 40, "nested more than 32"),
        (b"#" * (MAX_FILE_BYTES + 1), "larger than 8 MiB"),
    ],
    ids=["aliases", "merges", "long aliases", "a cycle", "great depth", "depth", "size"],
)
def test_a_file_past_a_limit_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        load_table(MemoryFiles({"test_lists/stages.yml": content}))
    [finding] = opened(repository(files={LIST: content}))[0].findings
    assert finding.severity == "error" and cause in finding.message


def test_an_oversized_waiver_file_waives_nothing():
    catalog, _ = opened(repository(waives=b"* SKIP\n" * (MAX_FILE_BYTES // 4)))
    assert not catalog.waivers and "larger than" in catalog.findings[0].message


@pytest.mark.parametrize("unit", ["*a", "[", "[a[]", "'\"", " ", "(", "a/", "::", " -k", "full:a/"])
def test_a_line_built_for_backtracking_is_read_to_its_end(unit):
    line = "x" + unit * (MAX_LINE_LENGTH // len(unit) - 20) + "b"
    catalog, _ = opened(repository(f"{'a/' * 1000}a.py", waives=f"{line} SKIP\n* SKIP ({line}"))
    stage = catalog.table.stages[1]
    assert catalog.waivers_on(stage, catalog.entries(stage)[0]) == ()


def mangled(text, rng):
    for _ in range(rng.randint(1, 4)):
        place = rng.randrange(len(text))
        inserted = rng.choice([*"[]{}()\"'#:,-*&!|>\t\n\\/=.$ ", "", "", "\x07", "\u2028", "9" * 12])
        text = text[:place] + inserted + text[place + rng.choice((0, 1, 1, 8)) :]
    return text


def test_a_damaged_file_is_read_or_refused_with_a_line():
    rng = random.Random(3)
    refused = 0
    for _ in range(600):
        path = rng.choice(list(CLEAN))
        try:
            findings = meaning(CLEAN | {path: mangled(CLEAN[path], rng).encode()})[-1]
        except InputError as problem:
            findings = problem.findings
        refused += bool(findings)
        assert all(finding.source.path == path and finding.source.line > 0 for finding in findings)
    assert 100 < refused < 550


def test_a_damaged_pipeline_gives_only_rows_and_warnings():
    rng = random.Random(4)
    for _ in range(300):
        rows, findings = read_rows(mangled(PIPELINE, rng), "L0_Test.groovy")
        assert all(row.shards >= 1 for row in rows)
        assert all(finding.severity == "warning" for finding in findings)
