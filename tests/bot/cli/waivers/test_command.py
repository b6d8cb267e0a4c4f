import codecs

import pytest

from tests.pipelines.catalog.repositories import WAIVES, repository, stagebot, write
from tests.pipelines.worker.job_harness import commit

LINES = """\
# Attention
full:sm120/test_attention.py::test_sinks[window] SKIP (https://example.org/bug/1#c3)
full:sm100-sm121/models/test_moe.py::test_w4a8* XFAIL (scale) owner=@maintainer expires=2020-03-01 error="max"
full:H100/model:llama/* SKIP (weights)
full:sm120/model:gpt-oss-20b/* SKIP (sinks)  # for now
full:sm100/models/test_accuracy.py::TestGPTOSS::test_w4 SKIP
full:H200/test_attention.py SKIP (elsewhere)
"""


@pytest.fixture
def root(tmp_path):
    return write(tmp_path, repository(waives=LINES))


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        ("", [2, 3, 4, 5, 6, 7]),
        ("--sm 120", [2, 3, 5]),
        ("--sm 121", [3]),
        ("--sm 90", [4, 7]),
        ("--stage H100-PyTorch-2", [4]),
        ("--model gpt-oss-20b", [5, 6]),
        ("--model llama --sm 120", []),
        ("--test test_attention.py::test_sinks[full]", [7]),
        ("--test test_attention.py::test_sinks --sm 120", [2]),
        ("--test tests/models/test_accuracy.py::test_logits[llama_8b]", [4]),
        ("--test models/test_moe.py", [3]),
    ],
)
def test_the_waivers_in_force_there_are_listed(root, arguments, lines):
    answer = stagebot(root, "waivers", "--json", *arguments.split())
    assert (answer.status, [waiver["line"] for waiver in answer.json]) == (0, lines)


def test_a_waiver_is_shown_whole_and_flagged_when_overdue(root):
    first, second, *_ = stagebot(root, "waivers", "--json").json
    assert first["entry"] == "test_attention.py::test_sinks[window]"
    assert first["reason"] == "https://example.org/bug/1#c3"
    assert (first["overdue"], second["overdue"]) == (False, True)
    line, effect, stage = stagebot(
        root, "waivers", "--test", "models/test_moe.py", "--sm", "100", "--explain"
    ).lines
    assert line.startswith(f"{WAIVES}:3: full:sm100") and line.endswith("[overdue since 2020-03-01]")
    assert 'only a failure with "max" is excused' in effect
    assert "DGX_B200-PyTorch-Post-Merge-1" in stage


def test_the_matrix_shows_each_model_on_each_sm(root):
    assert stagebot(root, "waivers", "--matrix").lines == [
        "model        sm90     sm100          sm120",
        "gpt-oss-20b  covered  partly waived  waived",
        "llama        waived   covered        covered",
    ]
    assert (
        stagebot(root, "waivers", "--matrix", "--sm", "80", "--model", "llama").lines[1]
        == "llama  in no stage"
    )


def test_diff_names_what_was_added_lifted_and_changed_but_not_what_moved(root):
    commit(root, {})
    lines = LINES.replace("(weights)", "(licence)").splitlines()
    (root / WAIVES).write_text("\n".join([*lines[:1:-1], "models SKIP (new)"]))
    changes = stagebot(root, "waivers", "--diff", "main", "--json").json
    assert [(one["change"], one["reason"]) for one in changes] == [
        ("lifted", "https://example.org/bug/1#c3"),
        ("changed", "licence"),
        ("added", "new"),
    ]
    assert stagebot(root, "waivers", "--diff", "main", "--sm", "80").lines == [
        f"added   {WAIVES}:6: models SKIP (new)"
    ]
    assert stagebot(root, "waivers", "--diff=--output=x").status == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_adding_and_removing_leave_every_other_byte(root, encoding):
    before = LINES.replace("\n", "\r\n")
    (root / WAIVES).write_bytes(before.encode(encoding))
    flags = ["--sm", "90-100", "--reason", "see #4 (again)", "--error", 'no "k"', "--expires", "2999-01-01"]
    assert stagebot(root, "waivers", "add", "tests/test_attention.py::test_plain", *flags).status == 0
    added = "full:sm90-sm100/test_attention.py::test_plain SKIP (see #4 (again)) "
    added += r'expires=2999-01-01 error="no \"k\""'
    assert (root / WAIVES).read_bytes() == f"{before}{added}\r\n".encode(encoding)
    assert stagebot(root, "waivers", "remove", "test_attention.py::test_plain").status == 0
    assert stagebot(root, "waivers", "remove", "--model", "llama").status == 0
    assert stagebot(root, "waivers", "remove", "--line", "2").status == 0
    kept = [line for number, line in enumerate(before.splitlines(keepends=True), 1) if number not in (2, 4)]
    assert (root / WAIVES).read_bytes() == "".join(kept).encode(encoding)


def test_a_whole_line_can_be_added_to_a_new_file_and_removed_again(root):
    (root / WAIVES).unlink()
    line = "full:sm90/models XFAIL (bug) owner=@maintainer"
    assert stagebot(root, "waivers", "add", line).lines == [f"added {WAIVES}:1: {line}"]
    assert not (root / WAIVES).read_bytes().startswith(codecs.BOM_UTF8)
    assert stagebot(root, "waivers", "remove", line).status == 0
    assert (root / WAIVES).read_text() == ""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["add", "models"], "needs a --reason"),
        (["add", "models/test_mo.py", "--reason", "x"], "did you mean 'models/test_moe.py'"),
        (["add", "--model", "lama", "--reason", "x"], "did you mean 'llama'"),
        (["add", "models", "--reason", "x\n* SKIP"], "one line"),
        (["add", "models", "--reason", "x) error=y (z"], "would not read back"),
        (["add", "--gpu", "H100", "--model", "llama", "--reason", "x"], "already waived"),
        (["remove", "*"], "say which of these"),
        (["remove", "test_attention.p"], "did you mean 'test_attention.py'"),
        (["remove", "--line", "1"], "no waiver on this line"),
        (["--stage", "H100-Pytorch"], "did you mean 'H100-PyTorch-"),
    ],
)
def test_a_wrong_call_exits_2_and_changes_nothing(root, arguments, words):
    status, _, err = stagebot(root, "waivers", *arguments)
    assert status == 2 and words in err
    assert (root / WAIVES).read_text() == LINES


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        (["--test", "test_sinks"], [1]),
        (["--test", "test_sinks", "--sm", "90"], []),
        (["--test", "test_dense", "--stage", "H100-PyTorch"], [2]),
        (["--test", "test_moe.py"], [2]),
        (["--test", "TestGPTOSS::test_w4", "--sm", "80"], [3]),
        (["--test", "test_plain"], []),
        (["--test", "unlisted.py::test_a"], []),
    ],
)
def test_a_test_may_be_named_as_map_takes_it(tmp_path, arguments, lines):
    waives = """\
        full:sm120/test_attention.py::test_sinks[full] SKIP
        models/test_moe.py SKIP
        full:sm80/model:gpt-oss-20b/* SKIP
        unlisted.py::test_a_longer_name SKIP
        """
    answer = stagebot(write(tmp_path, repository(waives=waives)), "waivers", "--json", *arguments)
    assert [waiver["line"] for waiver in answer.json] == lines


def test_remove_takes_the_path_that_add_took(tmp_path):
    root = write(tmp_path, repository())
    test = "tests/models/test_moe.py::test_dense"
    assert stagebot(root, "waivers", "add", test, "--reason", "bug").status == 0
    assert stagebot(root, "waivers", "remove", test).status == 0
    assert (root / WAIVES).read_text() == ""


def test_an_edited_file_keeps_its_mode_and_stays_a_link(root):
    real = (root / WAIVES).rename(root / "waives.txt")
    real.chmod(0o640)
    (root / WAIVES).symlink_to(real)
    before = set(root.iterdir())

    assert stagebot(root, "waivers", "add", "test_attention.py::test_plain", "--reason", "new").status == 0
    assert (root / WAIVES).is_symlink() and real.read_text().endswith("(new)\n")
    assert (real.stat().st_mode & 0o777, set(root.iterdir())) == (0o640, before)


def test_a_file_in_utf_16_is_refused_and_left_alone(root):
    (root / WAIVES).write_bytes(LINES.encode("utf-16"))
    answer = stagebot(root, "waivers", "remove", "--line", "2")

    assert answer.status == 2 and f"{WAIVES}:1" in answer.err and "UTF-8" in answer.err
    assert (root / WAIVES).read_bytes() == LINES.encode("utf-16")


def test_an_unreadable_file_is_not_said_to_hold_no_waiver(root):
    (root / WAIVES).write_bytes(LINES.encode("utf-16"))
    answer = stagebot(root, "waivers")

    assert answer.status == 2 and "UTF-8" in answer.err and "no waiver" not in answer.err
