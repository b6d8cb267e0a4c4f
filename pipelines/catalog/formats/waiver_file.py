"""Parses the waiver file, `waives.txt`."""

import re
from datetime import date
from typing import Any

from pipelines.catalog.findings import CatalogError, did_you_mean, error, note, quoted, warning
from pipelines.catalog.formats.entries import ENCLOSED, plain_quotes, split_markers, words_of
from pipelines.catalog.formats.text import MAX_LINE_LENGTH
from pipelines.catalog.model import Finding, Source, Waiver
from pipelines.worker.protocol.matching import LITERAL, escape_id

MARKERS = ("SKIP", "XFAIL", "UNSTABLE")
MAX_WAIVER_LINES = 100_000
WAIVERS_VERSION = 1

# The version is written as a comment, so that TensorRT-LLM's own parser ignores it.
_VERSION = re.compile(r"\s*#\s*stagebot waivers version:\s*(\S+)", re.IGNORECASE)
_KEYS = ("owner", "expires", "error")
_MARKER = rf"(?<!\s-[km]) (?:{'|'.join(MARKERS)})(?=[\s(#]|$)"
# Matches from the start of a line through its marker, or up to a comment if that comes first.
_TO_MARKER = re.compile(
    rf"(?:[^ #\"'\[]++|{ENCLOSED}|(?!{_MARKER})[^#])*+(?P<marker>{_MARKER})?", re.IGNORECASE
)
_BRACKET = re.compile(r"[()]")
_PREFIX = re.compile(r"(full|model):([^/]*)/", re.IGNORECASE)
_SMS = re.compile(r"sm(\d{2,3})(?:-(?:sm)?(\d{2,3}))?", re.IGNORECASE | re.ASCII)
_SETTING = re.compile(r"""\s*(\w+)=(?:"((?:[^"\\]|\\.)*+)"|'([^']*)'|([^\s"'#][^\s#]*))""")


def parse_waivers(text: str, path: str) -> tuple[list[Waiver], list[Finding]]:
    """Return the valid waivers in file order, and the problems found in the file."""
    waivers: list[Waiver] = []
    findings: list[Finding] = []
    if text.count("\n") > MAX_WAIVER_LINES:
        return [], [error(Source(path, 1), f"the file has more than {MAX_WAIVER_LINES:,} lines")]
    if (stated := _VERSION.match(text)) and stated[1] != str(WAIVERS_VERSION):
        problem_text = f"the file has version {quoted(stated[1])}, and this release reads {WAIVERS_VERSION}"
        return [], [error(Source(path, 1), f"{problem_text}; upgrade stagebot")]
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            if waiver := parse_waiver(line, Source(path, number), findings):
                waivers.append(waiver)
        except CatalogError as problem:
            findings += problem.findings
    return waivers, findings


def parse_waiver(line: str, source: Source, findings: list[Finding]) -> Waiver | None:
    """Parse one line, or return None if it holds no waiver.

    Warnings and notes are appended to `findings`. An invalid line raises CatalogError.
    """
    line = line.strip().replace("\t", " ")
    if not line or line.startswith("#"):
        return None
    if len(line) > MAX_LINE_LENGTH:
        raise CatalogError.at(source, f"the line is longer than {MAX_LINE_LENGTH} characters")
    plain = plain_quotes(line)
    found = _TO_MARKER.match(plain)
    assert found is not None
    if not found["marker"]:
        findings.append(_missing_marker(found[0], source))
        return None
    fields = parse_subject(plain[: found.start("marker")], source)
    reason, end = _reason(line, found.end(), source)
    while setting := _SETTING.match(plain, end):
        _apply_setting(setting, fields, source, findings)
        end = setting.end()
    if rest := line[end:].partition("#")[0].strip():
        # TensorRT-LLM ignores text after a reason, so there only a malformed setting is an error.
        if not reason or rest.lower().startswith(_KEYS):
            forms = 'a (reason) in brackets, then owner=NAME, expires=YYYY-MM-DD or error="TEXT"'
            raise CatalogError.at(source, f"cannot read {quoted(rest)}: after the marker come {forms}")
        findings.append(note(source, f"{quoted(rest)} after the reason is ignored"))
    fields["marker"] = found["marker"].strip().upper()
    return Waiver(reason=reason, text=line[:end].rstrip(), source=source, **fields)


def parse_subject(text: str, source: Source) -> dict[str, Any]:
    """Parse the scopes and the entry that come before the marker, into keyword arguments for Waiver."""
    fields: dict[str, Any] = {}
    text = text.strip()
    while prefix := _PREFIX.match(text):
        key, value = ("model" if prefix[1].lower() == "model" else "scope"), prefix[2].strip()
        parsed: object = value
        if key == "scope" and (sms := _SMS.fullmatch(value)):
            low, high = int(sms[1]), int(sms[2] or sms[1])
            if low > high:
                raise CatalogError.at(source, f"the SM range runs backwards; write full:sm{high}-sm{low}/")
            key, parsed = "sms", (low, high)
        if not value or key in fields:
            raise CatalogError.at(source, f"{quoted(prefix[0])} is empty or repeated; a line has one of each")
        fields[key] = parsed
        text = text[prefix.end() :].lstrip()
    if not text or text.lower().startswith(("full:", "model:")):
        raise CatalogError.at(source, "a scope must be followed by `/` and tests; write `/*` for all of them")
    literal = text.lower().startswith(LITERAL)
    if literal and not (text := text[len(LITERAL) :].lstrip()):
        raise CatalogError.at(source, f"`{LITERAL}` must be followed by a test's id")
    entry = " ".join(words_of(split_markers(text)[0])) if " " in text else text
    fields["entry"] = escape_id(entry) if literal else entry
    return fields


def _missing_marker(text: str, source: Source) -> Finding:
    if "TIMEOUT" in split_markers(text.rstrip())[1]:
        return warning(source, "TIMEOUT waives nothing and is ignored here; put it on the entry in its list")
    last = text.partition("(")[0].split()[-1:]
    fix = did_you_mean("".join(last), MARKERS, cutoff=0.6) or "; add SKIP, XFAIL or UNSTABLE"
    return warning(source, f"the line has no marker, so it waives nothing{fix}")


def _reason(line: str, start: int, source: Source) -> tuple[str, int]:
    """Return the reason in parentheses that follows `start`, or "", and the position after it."""
    opening = len(line) - len(line[start:].lstrip())
    if not line.startswith("(", opening):
        return "", start
    end = line.find(")", opening)
    if end < 0:
        raise CatalogError.at(source, "the reason's `(` is never closed")
    depth = 0
    for bracket in _BRACKET.finditer(line, opening):
        depth += 1 if bracket[0] == "(" else -1
        if depth == 0:
            end = bracket.start()
            break
    return line[opening + 1 : end].strip(), end + 1


def _apply_setting(
    setting: re.Match[str], fields: dict[str, Any], source: Source, findings: list[Finding]
) -> None:
    key = setting[1].lower()
    value = re.sub(r'\\(["\\])', r"\1", setting[2]) if setting[2] else setting[3] or setting[4] or ""
    if key not in _KEYS:
        fix = did_you_mean(key, _KEYS) or "; the settings are owner, expires and error"
        findings.append(warning(source, f"the unknown setting {quoted(key)} is ignored{fix}"))
    elif key in fields or not value.strip():
        raise CatalogError.at(source, f"{key}= is empty or repeated")
    elif key == "expires":
        try:
            fields[key] = date.fromisoformat(value)
        except ValueError:
            raise CatalogError.at(source, f"expires={quoted(value)} is not a date as YYYY-MM-DD") from None
    else:
        fields[key] = value
