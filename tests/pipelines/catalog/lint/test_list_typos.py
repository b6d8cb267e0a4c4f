"""A slip in a list is an error that names its line, or reads as what was meant. It never hides a test."""

import random
from datetime import date

import pytest

from pipelines.catalog.lint.check import check
from pipelines.catalog.lint.unselected_entries import check_new_entries
from tests.pipelines.catalog.repositories import (
    LIST,
    TABLE,
    list_of,
    open_catalog,
    repository,
    stage_of,
    stagebot,
    write,
)

FIRST = "l0:\n- tests:\n  - test_attention.py\n"
X86_TABLE = TABLE.replace("sm: 90}", "sm: 90, cpu: x86_64, cuda: '12.8'}")


def errors_and_entries(text):
    catalog, files = open_catalog(repository(table=X86_TABLE, files={LIST: text}))
    errors = [str(one) for one in check(catalog, files, today=date(2027, 1, 1)) if one.severity == "error"]
    return errors, [entry.text for entry in catalog.entries(stage_of(catalog, "H100"))]


def with_condition(condition):
    """The condition begins on line 5."""
    return f"{FIRST}- condition:\n    {condition}\n  tests:\n  - models\n"


@pytest.mark.parametrize(
    ("condition", "line", "cause"),
    [
        ("terms: {stage: premerge}", 5, "stage must be pre_merge or post_merge, not 'premerge'"),
        ("terms: {stage: nightly}", 5, "stage must be pre_merge or post_merge"),
        ("terms:\n      stage:\n      - pre_merge\n      - post-merge", 8, "not 'post-merge'"),
        ("terms:\n      stage: pre_merge, post_merge", 6, "stage must be"),
        ("wildcards: {stage: pre-*}", 5, "stage must be"),
        ("terms: {backend: \u201cpytorch\u201d}", 5, "the curly quote in"),
        ("wildcards: {gpu: [\u2018*h100*\u2019]}", 5, "the curly quote in"),
        ("terms: {\u201cstage\u201d: pre_merge}", 5, "the curly quote in"),
        ("terms: {backend: pytorch'}", 5, "the quote in"),
        ("terms: {backend: py\u200dtorch}", 5, "invisible character"),
        ("terms: {backend: pytroch}", 5, "did you mean 'pytorch'?"),
        ("terms: {backend: \uff43\uff50\uff50}", 5, "did you mean 'cpp'?"),
        ("terms: {backend: [pytorch, tritn]}", 5, "did you mean 'triton'?"),
        ("terms:\n      backend: pytorch, triton", 6, "write several values as [pytorch, triton]"),
        ("terms: {auto_trigger: other}", 5, "did you mean 'others'?"),
        ("terms: {gpu: '*h100*'}", 5, "a pattern belongs under `wildcards`"),
        ("wildcards: {cpu: x86-64}", 5, "did you mean 'x86_64'?"),
        ("terms: {supports_fp8: yes}", 5, "supports_fp8 must be true or false"),
        ("terms: {sm: sm90}", 5, "sm must be a number"),
        ("terms:\n      stage: pre_merge\n      Stage: post_merge", 7, "is repeated from line 6"),
        ("ranges: {system_gpu_count: {gte: 4, lte: 1}}", 5, "are its bounds swapped?"),
        ("ranges: {system_gpu_count: {gt: 1, lt: 1}}", 5, "no number is in the range"),
        ("ranges: {backend: {gte: 1}}", 5, "backend is not a number"),
        (
            "wildcards:\n      gpu:\n      - h100*\n        - b200*",
            8,
            "YAML joins this line to the value on line 7",
        ),
    ],
)
def test_a_slip_in_a_condition_is_an_error(condition, line, cause):
    (error,), _ = errors_and_entries(with_condition(condition))
    assert error.startswith(f"{LIST}:{line}: error: ") and cause in error


@pytest.mark.parametrize(
    ("condition", "selected"),
    [
        ("terms: {stage: PRE_MERGE, backend: [PyTorch, verl]}", True),
        ("wildcards: {stage: pre*, gpu: '*h100*'}", True),
        ("terms: {linux_distribution_name: ubuntu*}", True),
        ("terms: {stage: pre_\u200bmerge,\u202fbackend: py\xadtorch}", True),
        ("ranges: {system_gpu_count: {gte: 1, lte: 1}}", True),
        ("terms: {backend: tensorrt}", False),
        ("terms: {gpu: h200}", False),
        ("terms: {cuda: 1.28}", False),
    ],
)
def test_a_sound_condition_is_no_error_even_if_no_stage_meets_it(condition, selected):
    errors, entries = errors_and_entries(with_condition(condition))
    assert (errors, "models" in entries) == ([], selected)


@pytest.mark.parametrize(
    ("entries", "line", "cause"),
    [
        (
            '  - a.py -k "ok"\n    b.py\n',
            5,
            "YAML joins this line to the entry on line 4; begin it with `- `",
        ),
        ("  - a.py\n\n    models  # why\n", 6, "begin it with `- `"),
        ("  - a.py TIMEOUT (5)\n    b.py\n", 5, "begin it with `- `"),
        ("  - a.py\n    -k ok\n    b.py::test_it\n", 6, "begin it with `- `"),
        ("  - a.py\n    -b.py\n", 5, "begin it with `- `"),
        ("  - a.py\n    \u2013 b.py\n", 5, "begin it with `- `"),
        ("  - a.py\n    - b.py\n", 5, "line its dash up with the one above"),
        ("  - a.py - b.py\n", 4, "give each entry its own line"),
        ("  - a.py -k one b.py -k two\n", 4, "pytest obeys only the last -k"),
        ("  - !a.py\n", 4, "as a tag"),
        ("- tests: [a.py -k ok\n    b.py]\n", 5, "YAML joins this line"),
        ("L0:\n- tests: [a.py]\n", 4, "no stage has the list 'L0'; did you mean 'l0'?"),
    ],
)
def test_a_slip_among_the_entries_is_an_error(entries, line, cause):
    errors, _ = errors_and_entries(FIRST + entries)
    (error,) = [one for one in errors if one.startswith(LIST)]
    assert error.startswith(f"{LIST}:{line}: error: ") and cause in error


@pytest.mark.parametrize(
    ("lines", "entry"),
    [
        ('models\n    -k "a or\n    b"\n    TIMEOUT (5)', 'models -k "a or b"'),
        (
            "models --ignore\n    models/a.py\n    --deselect=b.py::c",
            "models --ignore models/a.py --deselect=b.py::c",
        ),
        (">-\n    models\n    b.py", "models b.py"),
    ],
)
def test_an_entry_may_go_on_over_several_lines(lines, entry):
    assert errors_and_entries(f"{FIRST}  - {lines}\n") == ([], ["test_attention.py", entry])


@pytest.mark.parametrize(
    "path", ["test-db/more.yml.txt", "test-db/more", "test-db/gpu/more.yml", "test_db/more.yml", "more.yml"]
)
def test_a_list_in_a_file_that_is_not_read_is_found(tmp_path, path):
    contents = repository(files={f"test_lists/{path}": list_of("new.py"), f"{LIST}.orig": list_of("old.py")})
    catalog, before = open_catalog(contents)[0], open_catalog(repository())[0]
    said = "'new.py' runs in no stage: this file is not read"
    (error,) = check_new_entries(catalog, before=before, proposed=catalog.table)
    assert str(error).startswith(f"test_lists/{path}:4: error: {said}")
    assert f"test_lists/{path}:4: warning: {said}" in stagebot(write(tmp_path, contents), "check").out


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "latin-1"])
def test_a_misplaced_list_is_found_in_another_encoding_too(tmp_path, encoding):
    path, text = "test_lists/more.yml", "# caf\xe9\r\n" + list_of("new.py").replace("\n", "\r\n")
    contents = repository(files={path: text.encode(encoding), "test_lists/logo.png": bytes(range(256))})
    catalog, before = open_catalog(contents)[0], open_catalog(repository())[0]
    said = "'new.py' runs in no stage: this file is not read"
    (error,) = check_new_entries(catalog, before=before, proposed=catalog.table)
    assert str(error).startswith(f"{path}:5: error: {said}")
    (line,) = stagebot(write(tmp_path, contents), "check").lines
    assert line.startswith(f"{path}:5: warning: {said}")


def test_no_single_slip_of_the_hand_hides_an_entry_in_silence():
    text = (
        "l0:\n- condition:\n    terms:\n      stage: pre_merge\n      backend: pytorch\n"
        "    ranges:\n      system_gpu_count: {gte: 1, lte: 1}\n"
        '  tests:\n  - test_attention.py -k "sinks"\n  - models/test_moe.py\n'
        "- condition:\n    wildcards:\n      gpu: ['*h100*']\n  tests:\n  - models/test_accuracy.py\n"
    )
    before = open_catalog(repository(files={LIST: text}))[0]
    rng = random.Random(1)
    for _ in range(400):
        place = rng.randrange(len(text))
        typed = rng.choice(["", " ", "  ", "-", "\n", ":", ",", "x", "'", "\u201c", "\u200b", "\t", "!"])
        slipped = text[:place] + typed + text[place + rng.randrange(2) :]
        catalog, files = open_catalog(repository(files={LIST: slipped}))
        findings = check(catalog, files, today=date(2027, 1, 1))
        findings += check_new_entries(catalog, before=before, proposed=catalog.table)
        entries = [entry for stage in catalog.table.stages[1:] for entry in catalog.entries(stage)]
        # A target that does not exist fails its job, so it is not hidden.
        assert any(one.severity == "error" for one in findings) or len(set(entries)) == 3, slipped
