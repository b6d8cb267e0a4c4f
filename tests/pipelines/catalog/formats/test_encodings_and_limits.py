"""Files as editors really save them, and files that are too large or too deep."""

import random
import re
from codecs import BOM_UTF8

import pytest

from pipelines.catalog.formats.text import MAX_FILE_BYTES, MAX_LINE_LENGTH
from pipelines.catalog.load import load_table
from pipelines.catalog.trtllm.stage_rows import read_rows
from pipelines.catalog.waivers.editing import with_line, without_lines
from pipelines.errors import InputError
from tests.pipelines.catalog.repositories import LIST, TABLE, WAIVES, MemoryFiles, open_catalog, repository
from tests.pipelines.catalog.trtllm.test_importer import PIPELINE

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


SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "no last line end": lambda text: text.rstrip().encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t \n\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n \n\t\n  \t\n")).encode(),
    "tabs between words": lambda text: re.sub(
        r"(?<=\S) (?=SKIP|XFAIL|TIME|ISO|[(#]|-k|own)", "\t", text
    ).encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "lower-case markers": lambda text: re.sub(
        "SKIP|XFAIL|TIMEOUT|ISOLATION", lambda m: m[0].lower(), text
    ).encode(),
    "SM120": lambda text: text.replace("sm120", "SM120").encode(),
}


def parsed_catalog(contents):
    catalog, _ = open_catalog(contents)
    stages = [
        (stage, [(entry.written, catalog.spec(stage, entry)) for entry in catalog.entries(stage)])
        for stage in catalog.table.stages
    ]
    return stages, catalog.table.models, [waiver.owner for waiver in catalog.waivers], catalog.findings


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_saved_another_way_reads_as_the_clean_one(way):
    stages, *_, findings = clean = parsed_catalog(CLEAN)
    assert [len(spec.waivers) for _, spec in stages[-1][1]] == [1, 1] and not findings
    assert parsed_catalog({path: SAVED_AS[way](text) for path, text in CLEAN.items()}) == clean


def only_error(path, content):
    try:
        catalog, _ = open_catalog(CLEAN | {path: content})
    except InputError as problem:
        [finding] = problem.findings
    else:
        [finding] = catalog.findings
    assert finding.severity == "error"
    return str(finding)


@pytest.mark.parametrize("path", CLEAN)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_utf16_file_is_an_error_that_says_how_to_save_it(path, encoding):
    message = only_error(path, CLEAN[path].encode(encoding))
    assert re.fullmatch(rf"{path}:1: error: .*UTF-16.*; save the file as UTF-8", message)


@pytest.mark.parametrize("start", [b"", BOM_UTF8])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("appended", ["\xe9".encode("latin-1"), "* SKIP\n".encode("utf-16-le")])
def test_a_line_appended_in_another_encoding_is_named(start, ending, appended):
    content = start + CLEAN[WAIVES].replace("\n", ending).encode() + appended
    assert re.fullmatch(rf"{WAIVES}:3: error: .*; save the file as UTF-8", only_error(WAIVES, content))


@pytest.mark.parametrize(
    ("path", "spaces", "tab", "line"),
    [
        ("test_lists/stages.yml", "\n  ", "\n\t", 4),
        ("test_lists/stages.yml", "  - ", "  -\t", 9),
        (LIST, "\n        ", "\n\t", 7),
        (LIST, "\n    ", "\n  \t", 5),
        (LIST, "\n  - models", "\n\t- models", 12),
    ],
)
def test_yaml_indented_with_a_tab_is_an_error_on_that_line(path, spaces, tab, line):
    message = only_error(path, ("# caf\xe9\n" + CLEAN[path].replace(spaces, tab)).encode())
    assert re.fullmatch(rf"{path}:{line}: error: .*a tab .*; replace it with spaces", message)


@pytest.mark.parametrize("start", [b"", BOM_UTF8])
def test_editing_keeps_the_byte_order_mark_and_each_lines_own_ending(start):
    lines = "a SKIP\r\n# caf\xe9\u2028\xa0\rb SKIP\nc SKIP".encode()
    assert without_lines(start + lines, {1, 3}) == start + "# caf\xe9\u2028\xa0\rc SKIP".encode()
    assert with_line(start + lines, "d SKIP") == start + lines + b"\r\nd SKIP\r\n"
    assert with_line(start, "d SKIP") == start + b"d SKIP\n"


def nested_aliases(merging=False):
    wrap = "{{<<: [{}]}}" if merging else "[{}]"
    levels = (f"a{n + 1}: &a{n + 1} " + wrap.format(", ".join([f"*a{n}"] * 9)) for n in range(30))
    return "a0: &a0 {k: v}\n" + "\n".join(levels)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (nested_aliases(), "aliases expand"),
        (nested_aliases(merging=True), "aliases expand"),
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
    [finding] = open_catalog(repository(files={LIST: content}))[0].findings
    assert finding.severity == "error" and cause in finding.message


def test_an_oversized_waiver_file_waives_nothing():
    catalog, _ = open_catalog(repository(waives=b"* SKIP\n" * (MAX_FILE_BYTES // 4)))
    assert not catalog.waivers and "larger than" in catalog.findings[0].message


@pytest.mark.parametrize("unit", ["*a", "[", "[a[]", "'\"", " ", "(", "a/", "::", " -k", "full:a/"])
def test_a_line_built_for_backtracking_is_read_to_its_end(unit):
    line = "x" + unit * (MAX_LINE_LENGTH // len(unit) - 20) + "b"
    catalog, _ = open_catalog(repository(f"{'a/' * 1000}a.py", waives=f"{line} SKIP\n* SKIP ({line}"))
    stage = catalog.table.stages[1]
    assert catalog.waivers_on(stage, catalog.entries(stage)[0]) == ()


def with_random_edits(text, rng):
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
            findings = parsed_catalog(CLEAN | {path: with_random_edits(CLEAN[path], rng).encode()})[-1]
        except InputError as problem:
            findings = problem.findings
        refused += bool(findings)
        assert all(finding.source.path == path and finding.source.line > 0 for finding in findings)
    assert 100 < refused < 550


def test_a_damaged_pipeline_gives_only_rows_and_warnings():
    rng = random.Random(4)
    for _ in range(300):
        rows, findings = read_rows(with_random_edits(PIPELINE, rng), "L0_Test.groovy")
        assert all(row.shards >= 1 for row in rows)
        assert all(finding.severity == "warning" for finding in findings)
