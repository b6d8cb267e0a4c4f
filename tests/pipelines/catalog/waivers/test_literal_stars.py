"""A test's id may hold a `*`, which a waiver can name without covering the test's siblings."""

import random

import pytest

from pipelines.catalog.formats.waiver_file import parse_waivers
from pipelines.worker.protocol.entry_filter import wants_test, wants_uncollected
from pipelines.worker.protocol.matching import containers, covers, escape_id, waiver_for
from pipelines.worker.protocol.spec_and_report import EntrySpec
from tests.pipelines.catalog.repositories import WAIVES, open_catalog, repository, stage_of, stagebot, write

STAR, PLUS = "test_ops.py::test_op[*]", "test_ops.py::test_op[+]"
OPS = {
    "tests/test_ops.py": """\
        import string, pytest

        @pytest.mark.parametrize("op", ["+", "*", "**"])
        def test_op(op): pass

        @pytest.mark.parametrize("mark", string.punctuation)
        def test_mark(mark): pass

        @pytest.mark.parametrize("glob", sorted(["*.py", "a.py"]))
        def test_glob(glob): pass

        @pytest.mark.parametrize("kind", sorted(["fp8_a", "fp8_b"]))
        def test_kind(kind): pass
        """
}
WAIVED = f"full:sm90/literal:{STAR} SKIP (no product)\n"


def project(*entries, waives=""):
    return repository(*entries or ["test_ops.py", "test_attention.py", "models"], waives=waives, files=OPS)


def test_an_escaped_id_covers_exactly_what_the_id_holds():
    rng = random.Random(1)
    for _ in range(3000):
        one, other = ("a.py::t[" + "".join(rng.choices("a*\\]", k=rng.randrange(4))) + "]" for _ in range(2))
        (waiver,), _ = parse_waivers(f"{escape_id(one)} SKIP", WAIVES)
        assert covers(waiver.entry, other) == (one in containers(other)), (one, other)


@pytest.mark.parametrize(
    ("pattern", "test"),
    [
        (r"a.py::t[C:\\*]", r"a.py::t[C:\\tmp]"),
        (r"a.py::t[\*]", r"a.py::t[\n]"),
        ("a.py::t[*]", "a.py::t[+]"),
    ],
)
def test_without_the_prefix_a_star_is_a_wildcard_even_after_a_backslash(pattern, test):
    (waiver,), _ = parse_waivers(f"{pattern} SKIP", WAIVES)
    assert covers(waiver.entry, test)


@pytest.mark.parametrize("entries", [["."], ["test_ops.py"], ["test_ops.py::test_op"], [STAR, PLUS]])
def test_a_job_is_told_to_waive_that_test_alone(entries):
    catalog, _ = open_catalog(project(*entries, waives=WAIVED))
    stage = stage_of(catalog, "H100")
    specs = [catalog.spec(stage, entry) for entry in catalog.entries(stage)]
    assert waiver_for(STAR, specs[0].text, specs[0].waivers)
    assert not waiver_for(PLUS, specs[-1].text, specs[-1].waivers)
    assert [entry.text for entry in catalog.entries(stage) if catalog.wholly_waived(stage, entry)] == [
        entry for entry in entries if entry == STAR
    ]


def test_a_probe_wants_that_test_alone():
    catalog, _ = open_catalog(project(waives=WAIVED))
    entry = EntrySpec(text=".", waivers=(catalog.rule(catalog.waivers[0]),), probe=True)
    assert (wants_test(entry, STAR), wants_test(entry, PLUS)) == (True, False)
    assert (wants_uncollected(entry, "test_ops.py"), wants_uncollected(entry, "b.py")) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "written"),
    [
        ([STAR], f"literal:{STAR}"),
        ([f"tests/{STAR}", "--sm", "90"], f"full:sm90/literal:{STAR}"),
        ([f"LITERAL: tests/{STAR}"], f"literal:{STAR}"),
        (["test_ops.py::test_op[**]"], "literal:test_ops.py::test_op[**]"),
        (["test_ops.py::test_mark[*]"], "literal:test_ops.py::test_mark[*]"),
        (["test_ops.py::test_glob[*.py]"], "literal:test_ops.py::test_glob[*.py]"),
        ([STAR, "--pattern"], STAR),
        (["test_ops.py::test_kind[fp8*]"], "test_ops.py::test_kind[fp8*]"),
        (["test_attention.py::test_sinks[*]"], "test_attention.py::test_sinks[*]"),
        (["test_ops.py::test_o*"], "test_ops.py::test_o*"),
    ],
)
def test_add_escapes_an_id_and_keeps_a_pattern(tmp_path, arguments, written):
    root = write(tmp_path, project())
    assert stagebot(root, "waivers", "add", *arguments, "--reason", "bug").status == 0
    assert (root / WAIVES).read_text() == f"{written} SKIP (bug)\n"
    assert stagebot(root, "check").status == 0
    assert stagebot(root, "waivers", "remove", arguments[0]).status == 0
    assert (root / WAIVES).read_text() == ""


def test_the_commands_show_the_waiver_for_that_test_alone(tmp_path):
    root = write(tmp_path, project(waives=f"{WAIVED}{PLUS} SKIP (no sum)\n"))
    for test, reason in ((STAR, "no product"), (PLUS, "no sum")):
        assert [one["reason"] for one in stagebot(root, "waivers", "--test", test, "--json").json] == [reason]
    assert len(stagebot(root, "waivers", "--test", "test_ops.py::test_op", "--json").json) == 2
    explained = stagebot(root, "map", "--tests", PLUS, "--explain").out
    assert "no sum" in explained and "no product" not in explained


def test_check_points_out_a_wildcard_that_spells_an_id(tmp_path):
    answer = stagebot(write(tmp_path, project(waives=f"{STAR} SKIP (bug)\n")), "check")
    assert f"to waive only that test, write literal:{STAR}" in answer.out


def test_check_warns_of_a_literal_id_that_no_test_has(tmp_path):
    answer = stagebot(write(tmp_path, project(waives="literal:test_ops.py::test_op[*+] SKIP\n")), "check")
    assert (answer.status, "matches no listed test" in answer.out) == (1, True)
