"""The spec, the report and the JUnit file."""

import json
import os
import random
import re
from xml.etree import ElementTree

import pytest

from pipelines.worker.protocol.codec import (
    MAX_REPORT_BYTES,
    ReportError,
    read_report,
    spec_from_json,
    to_json,
    write_report,
)
from pipelines.worker.protocol.junit_writer import junit_xml
from pipelines.worker.protocol.spec_and_report import (
    EntryReport,
    EntrySpec,
    JobReport,
    JobSpec,
    Machine,
    TestFilter,
    TestReport,
    WaiverRule,
)
from pipelines.worker.supervisor import reporter

FAILED = TestReport(id="a/test_b.py::TestC::test_d[x::y]", outcome="failed", seconds=1.5, cause="crash")
REPORT = JobReport(
    job="7",
    commit="a" * 40,
    machine=Machine(sm=90, packages={"pytest": "9"}),
    entries=(EntryReport(entry="a", outcome="failed", tests=(FAILED,)),),
    artifacts=("dist/a.whl",),
)
SPEC = JobSpec(
    id="7",
    stage="H100-1",
    local_repository="/a b/\udcff",
    clone_url="",
    commit="a" * 40,
    platform="h100",
    entries=(EntrySpec(text="a", waivers=(WaiverRule(pattern="*", error="é"),), only=TestFilter()),),
)


def report_with(**fields):
    return json.dumps({"version": 1, "job": "7", "commit": "a"} | fields)


def test_a_spec_and_a_report_come_back_as_they_were_written(tmp_path):
    assert spec_from_json(to_json(SPEC)) == SPEC
    assert read_report(tmp_path) is None
    write_report(tmp_path, REPORT)
    assert read_report(tmp_path) == REPORT
    assert [path.name for path in tmp_path.iterdir()] == ["report.json"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Expecting value"),
        ("[]", "expected an object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ('{"version": 1, "job": "7"}', "commit"),
        (report_with(version=2), "its version is 2"),
        (report_with(version=True), "version: expected a number"),
        (report_with(complete="yes"), "complete: expected bool"),
        (report_with(seconds=float("nan")), "out of range"),
        (report_with(seconds=10**400), "out of range"),
        (report_with(entries="abc"), "entries: expected a list"),
        (report_with(entries=[{"entry": "a", "outcome": "fine"}]), "entries: outcome: expected one of"),
        (report_with(artifacts=["a/../../b"]), "not inside"),
        (report_with(artifacts=["/b"]), "not inside"),
    ],
)
def test_an_unsound_report_is_refused_with_its_file_and_cause(tmp_path, text, cause):
    (tmp_path / "report.json").write_text(text)
    with pytest.raises(ReportError, match=rf"report\.json: .*{cause}"):
        read_report(tmp_path)


def make_huge(path):
    path.touch()
    os.truncate(path, MAX_REPORT_BYTES + 1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.symlink_to("absent"), "symbolic link"),
        (os.mkfifo, "not a regular file"),
        (os.mkdir, "not a regular file"),
        (make_huge, "larger than"),
    ],
)
def test_a_report_must_be_a_plain_file_of_bounded_size(tmp_path, make, cause):
    make(tmp_path / "report.json")
    with pytest.raises(ReportError, match=cause):
        read_report(tmp_path)


def test_a_damaged_report_is_refused_or_else_is_a_sound_one(tmp_path):
    write_report(tmp_path, REPORT)
    pieces = re.split(r"([][{}:,])", (tmp_path / "report.json").read_text())
    chance, refused = random.Random(1), 0
    for _ in range(300):
        damaged = list(pieces)
        damaged[chance.randrange(len(pieces))] = chance.choice(
            [*pieces, "-1", "1e999", "[]", "{}", '"\\ud800"']
        )
        (tmp_path / "report.json").write_text("".join(damaged))
        try:
            report = read_report(tmp_path)
        except ReportError:
            refused += 1
        else:
            write_report(tmp_path, report)
            assert read_report(tmp_path) == report
    assert 0 < refused < 300


def test_thousands_of_entries_cause_few_writes_and_fit_in_a_report(tmp_path, monkeypatch):
    writes = []
    monkeypatch.setattr(reporter, "write_report", lambda *args: writes.append(write_report(*args)))
    failure = TestReport(id="a", outcome="failed", details="é" * 4000)
    job = reporter.Reporter(SPEC, tmp_path)
    for index in range(3000):
        job.record(index, EntryReport(entry=str(index), outcome="failed", tests=(failure,)))
        job.write_if_due()
    job.finish()

    assert len(read_report(tmp_path).entries) == 3000
    assert len(writes) < 100


def test_junit_counts_and_names_tests_as_pytest_does():
    others = [TestReport(id=outcome, outcome=outcome) for outcome in ("passed", "skipped", "waived", "flaky")]
    root = ElementTree.fromstring(junit_xml({"H100-1": [FAILED], "CPU-1": others, "Empty-1": []}))

    assert [root.get(key) for key in ("tests", "failures", "skipped")] == ["5", "1", "2"]
    assert [suite.get("tests") for suite in root] == ["1", "4", "0"]
    assert root[0][0].attrib == {"classname": "a.test_b.TestC", "name": "test_d[x::y]", "time": "1.500"}
    assert root[0][0][0].get("type") == "crash"


def test_junit_is_valid_whatever_the_text():
    chance = random.Random(1)
    for _ in range(200):
        text = "".join(chance.choices([*"<>&\"'\0\x1b\n\udc80\uffff😀a", "]]>", "::"], k=8))
        test = TestReport(id=text, outcome="failed", message=text, details=text)
        root = ElementTree.fromstring(junit_xml({text: [test]}).encode())

        assert [element.tag for element in root.iter()] == ["testsuites", "testsuite", "testcase", "failure"]
        assert root[0][0][0].get("message").count("<") == text.count("<")
