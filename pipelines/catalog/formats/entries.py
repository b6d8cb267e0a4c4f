"""Parses one entry of a test list: its targets, its pytest options, TIMEOUT and ISOLATION."""

import re

from pipelines.catalog.findings import CatalogError, quoted
from pipelines.catalog.formats.text import MAX_LINE_LENGTH
from pipelines.catalog.model import ENTRY_TIMEOUT_MINUTES, Entry, Source
from pipelines.worker.protocol.matching import holds, normal_id, path_of

# Quoted text, or a test's parameters in brackets. Spaces, `#` and markers inside have no special meaning.
ENCLOSED = r""""[^"]*"|'[^']*'|\[(?:[^\[\]]|\[[^\[\]]*\])*+\]"""
_WORD = re.compile(rf"(?:{ENCLOSED}|\S)++")
_QUOTES = re.compile(r""""([^"]*)"|'([^']*)'""")
_MARKER = re.compile(r"[ \t,](?:ISOLATION|TIMEOUT\s*\(\s*(\d{1,6}(?:\.\d+)?)\s*\))[\s,]*$", re.IGNORECASE)
_LONGEST_MARKER = 48
_STRAIGHT = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")

_EXCLUDING = ("--ignore", "--deselect")
_TAKE_A_VALUE = frozenset((*_EXCLUDING, "--ignore-glob", "--rootdir", "-k", "-m", "-p", "-o", "-c", "-W"))
_TAKE_NO_VALUE = re.compile(r"-[xsvql]+|--(?:verbose|quiet|exitfirst|doctest-modules|runxfail)")


def plain_quotes(text: str) -> str:
    """Replace curly quotes with plain ones."""
    return text.translate(_STRAIGHT)


def words_of(text: str) -> list[str]:
    """Split at whitespace outside quotes and parameter brackets."""
    return _WORD.findall(text)


def unquote(word: str) -> str:
    return _QUOTES.sub(lambda found: found[1] or found[2] or "", word)


def split_markers(text: str) -> tuple[str, dict[str, str]]:
    """Return the text without its trailing TIMEOUT and ISOLATION, and those markers with their arguments."""
    markers: dict[str, str] = {}
    while len(markers) < 2 and (found := _MARKER.search(text, max(len(text) - _LONGEST_MARKER, 0))):
        before = text[: found.start()].rstrip(" \t,")
        if before.endswith((" -k", " -m")):
            break
        markers = {"TIMEOUT" if found[1] else "ISOLATION": found[1] or ""} | markers
        text = before
    return text, markers


def parse_entry(line: str, source: Source) -> Entry:
    """Parse an entry. Raise CatalogError if it could not be passed to pytest."""
    if len(line) > MAX_LINE_LENGTH:
        raise CatalogError.at(source, f"the entry is longer than {MAX_LINE_LENGTH} characters")
    if _is_plain_id(line):
        return Entry(text=line, targets=(line,), written=line, source=source)
    rest, markers = split_markers(plain_quotes(line))
    words = words_of(rest)
    targets, options = ([rest], []) if _is_plain_id(rest) else _targets_and_options(words, source)
    minutes = float(markers.get("TIMEOUT", ENTRY_TIMEOUT_MINUTES))
    if minutes == 0:
        raise CatalogError.at(source, "TIMEOUT must be a number of minutes above 0")
    text = " ".join(words)
    shown = [f"{marker} ({argument})" if argument else marker for marker, argument in markers.items()]
    separator = ", " if "," in line[len(rest) :] else " "
    return Entry(
        text=text,
        targets=tuple(targets) or (".",),
        options=tuple(options),
        timeout_minutes=minutes,
        isolated="ISOLATION" in markers,
        written=f"{text} {separator.join(shown)}".rstrip(),
        source=source,
    )


def _is_plain_id(text: str) -> bool:
    """Return whether the text is a single normalized node id. Such an entry is taken as written."""
    is_one_word = text[:1].isalnum() and " " not in text and text.isprintable()
    return is_one_word and ".." not in text and not text.endswith("/")


def _targets_and_options(words: list[str], source: Source) -> tuple[list[str], list[str]]:
    """Split an entry's words into targets and pytest options."""
    targets: list[str] = []
    options: list[str] = []
    previous = ""
    for word in words:
        bare = re.sub(ENCLOSED, "", word)
        if '"' in bare or "'" in bare:
            raise CatalogError.at(source, f"the quote in {quoted(word)} is never closed")
        if word == "-":
            raise CatalogError.at(source, "a second `- ` is inside the entry; give each entry its own line")
        if word.startswith("-") or _is_value(previous, word):
            options.append(unquote(word))
        elif word.upper().partition("(")[0].rstrip(",") in ("TIMEOUT", "ISOLATION") and targets:
            raise CatalogError.at(source, "write `TIMEOUT (minutes)` and `ISOLATION` at the entry's end")
        else:
            targets.append(_target(unquote(word) if word[0] in "\"'" else word, source))
        previous = word
    if previous in _TAKE_A_VALUE:
        raise CatalogError.at(source, f"the option {previous} needs a value")
    for name in ("-k", "-m"):
        if options.count(name) > 1:
            problem = f"pytest obeys only the last {name}"
            raise CatalogError.at(source, f"{problem}; join them, or write two entries")
    return targets, options


def begins_entry(before: str, word: str) -> bool:
    """Return whether `word`, coming after the text `before`, looks like the start of another entry."""
    before, word = plain_quotes(before), plain_quotes(word)
    if any(quote in re.sub(ENCLOSED, "", before) for quote in "\"'["):
        return False
    if word.startswith("-"):
        # `-test_b.py` is an entry with the space after its dash missing.
        return word == "-" or (not word.startswith("--") and ".py" in word)
    previous = "".join(words_of(before)[-1:])
    is_marker = word.upper().partition("(")[0].rstrip(",") in ("TIMEOUT", "ISOLATION", "")
    return not is_marker and not _is_value(previous, word)


def _is_value(option: str, word: str) -> bool:
    if option in _TAKE_A_VALUE:
        return True
    if not option.startswith("-") or "=" in option or _TAKE_NO_VALUE.fullmatch(option):
        return False
    # An unknown option may or may not take a value. Assume that it does, unless the word looks like a path.
    return option[:2] not in _TAKE_A_VALUE and "/" not in word and ".py" not in word


def _target(word: str, source: Source) -> str:
    if word.startswith("/") or ".." in path_of(word).split("/"):
        raise CatalogError.at(source, f"{quoted(word)} must be relative to the tests root, and inside it")
    return normal_id(word)


def is_single_test(node_id: str) -> bool:
    """Return whether the id ends in parameters, and so names exactly one test."""
    return node_id.endswith("]") and "::" in node_id


def option_values(entry: Entry, name: str) -> list[str]:
    """List an option's values, whether written as `-k x`, `-kx`, `--ignore x` or `--ignore=x`."""
    joined = f"{name}=" if name.startswith("--") else name
    values = []
    for option, following in zip(entry.options, (*entry.options[1:], ""), strict=False):
        if option == name:
            values.append(following)
        elif option.startswith(joined):
            values.append(option.removeprefix(joined))
    return values


def excludes(entry: Entry, node_id: str) -> bool:
    """Return whether the entry's `--ignore` or `--deselect` excludes the whole node."""
    # pytest still collects a target inside an ignored folder if the target is named explicitly.
    ignored = [
        path
        for path in option_values(entry, "--ignore")
        if not any(holds(path, target) for target in entry.targets)
    ]
    return any(holds(path, node_id) for path in (*ignored, *option_values(entry, "--deselect")))


def selectors(entry: Entry) -> list[tuple[str, str]]:
    """List the `-k`, `-m` and `--ignore-glob` options, whose effect only pytest can evaluate."""
    return [(name, value) for name in ("-k", "-m", "--ignore-glob") for value in option_values(entry, name)]


def runs_all_of(entry: Entry, node_id: str) -> bool:
    """Return whether the entry's options certainly exclude no test in a node under one of its targets."""
    excluded = (path for name in _EXCLUDING for path in option_values(entry, name))
    return not selectors(entry) and not any(holds(path, node_id) or holds(node_id, path) for path in excluded)
