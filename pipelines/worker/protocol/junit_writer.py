"""Test reports as JUnit XML."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .spec_and_report import TestReport

# XML 1.0 cannot hold these, not even as character references.
_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOT_RUN = ("skipped", "waived", "deselected")
_DECLARATION = '<?xml version="1.0" encoding="utf-8"?>'
_OPENING = f'{_DECLARATION}\n<testsuites name="stagebot" '.encode()


def junit_xml(suites: Mapping[str, Sequence[TestReport]]) -> str:
    """Return XML with one test suite per name. A waived test counts as skipped, a flaky one as passed."""
    totals = _totals([test for tests in suites.values() for test in tests])
    root = Element("testsuites", {"name": "stagebot", **totals})
    for name, tests in suites.items():
        suite = SubElement(root, "testsuite", {"name": _legal(name), **_totals(tests)})
        suite.extend([_case(test, name) for test in tests])
    indent(root)
    return f"{_DECLARATION}\n{tostring(root, encoding='unicode')}\n"


def _totals(tests: Sequence[TestReport]) -> dict[str, str]:
    return {
        "tests": str(len(tests)),
        "failures": str(sum(test.outcome == "failed" for test in tests)),
        "errors": "0",
        "skipped": str(sum(test.outcome in _NOT_RUN for test in tests)),
        "time": f"{sum(test.seconds for test in tests):.3f}",
    }


def _case(test: TestReport, suite: str) -> Element:
    owner, name = _split(test.id)
    case = Element(
        "testcase", classname=_legal(owner or suite), name=_legal(name), time=f"{test.seconds:.3f}"
    )
    message = _legal(test.message)
    if test.outcome == "failed":
        SubElement(case, "failure", message=message, type=test.cause or "unknown").text = _legal(test.details)
    elif test.outcome in _NOT_RUN:
        SubElement(case, "skipped", message=message, type=test.outcome)
    elif test.outcome == "flaky":
        SubElement(case, "flakyFailure", message=message).text = _legal(test.details)
    return case


def _split(test_id: str) -> tuple[str, str]:
    """Return the dotted class name and the test name, as in pytest's own JUnit file."""
    path, separator, rest = test_id.partition("::")
    if not separator:
        return "", test_id
    names, bracket, parameters = rest.partition("[")
    *classes, name = names.split("::")
    return ".".join([path.removesuffix(".py").replace("/", "."), *classes]), name + bracket + parameters


def _legal(text: str) -> str:
    return _FORBIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def is_report(path: Path) -> bool:
    """Return whether the file is one that `junit_xml` wrote."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_OPENING)) == _OPENING
    except OSError:
        return False
