from datetime import date

import pytest

from pipelines.catalog.formats.waiver_file import parse_waivers
from pipelines.catalog.model import Waiver


def parsed(line):
    [waiver], findings = parse_waivers(line, "waives.txt")
    assert findings == []
    return waiver


@pytest.mark.parametrize(
    ("line", "expected", "reason"),
    [
        ("a.py::t[x:1/2] SKIP", Waiver(entry="a.py::t[x:1/2]"), ""),
        ("a.py SKIP # (not a reason)", Waiver(entry="a.py"), ""),
        (
            "a.py XFAIL (https://example.org/1#c2) # why",
            Waiver(entry="a.py", marker="XFAIL"),
            "https://example.org/1#c2",
        ),
        ("a.py UNSTABLE(SKIP (or XFAIL) it)", Waiver(entry="a.py", marker="UNSTABLE"), "SKIP (or XFAIL) it"),
        ('u -k "not skip #1" skip (x)', Waiver(entry='u -k "not skip #1"'), "x"),
        ("u -m xfail SKIP", Waiver(entry="u -m xfail"), ""),
        ("a.py::t[a SKIP b] SKIP", Waiver(entry="a.py::t[a SKIP b]"), ""),
        ("a.py TIMEOUT (90) SKIP", Waiver(entry="a.py"), ""),
        ("full:H20-3e/u/ SKIP", Waiver(entry="u/", scope="H20-3e"), ""),
        ("FULL:SM120/a.py SKIP", Waiver(entry="a.py", sms=(120, 120)), ""),
        ("full:sm100-sm121/model:m/* SKIP", Waiver(entry="*", sms=(100, 121), model="m"), ""),
        (r'a.py SKIP (x) error="no \"k\" #1"', Waiver(entry="a.py", error='no "k" #1'), "x"),
    ],
)
def test_each_form_is_read(line, expected, reason):
    waiver = parsed(line)
    assert (waiver, waiver.reason) == (expected, reason)


def test_a_waiver_is_overdue_from_the_day_after_it_expires():
    waiver = parsed("a.py SKIP (x) owner=@maintainer expires=2027-03-01")
    assert waiver.owner == "@maintainer"
    assert [waiver.overdue(date(2027, 3, day)) for day in (1, 2)] == [False, True]


@pytest.mark.parametrize(
    ("line", "severity", "cause"),
    [
        ("a.py SKIP (never", "error", "never closed"),
        ("a.py SKIP because", "error", "(reason) in brackets"),
        ("a.py SKIP (x) expires=01/02/2027", "error", "YYYY-MM-DD"),
        ('a.py SKIP (x) error="open', "error", "cannot read"),
        ('a.py SKIP (x) error=""', "error", "empty"),
        ("full:sm121-sm100/a.py SKIP", "error", "full:sm100-sm121/"),
        ("model:llama SKIP", "error", "`/*`"),
        ("a.py SKPI (x)", "warning", "did you mean 'SKIP'"),
        ("a.py # SKIP", "warning", "no marker"),
        ("a.py TIMEOUT (90)", "warning", "in its list"),
    ],
)
def test_a_line_that_waives_nothing_is_reported_and_the_rest_is_kept(line, severity, cause):
    waivers, [finding] = parse_waivers(f"# head\n{line}\n\nb.py SKIP\n", "waives.txt")
    assert [(waiver.entry, waiver.source.line) for waiver in waivers] == [("b.py", 4)]
    assert (finding.severity, finding.source.line) == (severity, 2)
    assert cause in finding.message


def test_what_upstream_ignores_after_a_reason_does_not_lose_the_waiver():
    waivers, findings = parse_waivers("a.py SKIP (x) (y)\nb.py SKIP (x) ownr=me\n", "waives.txt")
    assert len(waivers) == 2
    assert [finding.severity for finding in findings] == ["note", "warning"]
    assert "did you mean 'owner'" in findings[1].message


def test_a_file_of_a_later_version_is_refused_and_one_of_ours_is_read():
    assert parsed("# stagebot waivers version: 1\ntest_a.py SKIP\n").entry == "test_a.py"
    waivers, [finding] = parse_waivers("# stagebot waivers version: 2\ntest_a.py SKIP\n", "waives.txt")
    assert (waivers, finding.severity) == ([], "error")
    assert "upgrade stagebot" in finding.message
