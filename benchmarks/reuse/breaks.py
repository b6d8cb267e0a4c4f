"""Chooses files to break, and how. The same seed and files give the same mutants."""

import io
import itertools
import re
import tokenize
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from random import Random

# Code comes twice, since most of what can fail a test is there.
_TURNS = ("code", "configuration", "data", "tests", "code", "other")
_CONFIGURATION = {"pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", "pytest.toml"}
_PAIRS = ("== !=", "< >=", "> <=", "+ -", "+= -=", "and or", "True False", "true false")
_OPPOSITES = {one: other for pair in _PAIRS for one, other in itertools.permutations(pair.split())}
_TEXT_TOKEN = re.compile(r'"[^"\n]+"|\w+|[=!<>]=')
# Triple quotes do not match, since a changed docstring seldom fails a test.
_STRING = re.compile(r"""\w*(["'])(?!\1).+\1""")


@dataclass(frozen=True)
class Mutant:
    path: str
    description: str
    # None deletes the file.
    content: bytes | None


def choose(
    paths: Collection[str], test_files: Collection[str], read: Callable[[str], bytes], count: int, seed: int
) -> Iterator[Mutant]:
    """Yield mutants of `count` files, taking the groups of files in turn.

    A small group, such as the configuration, goes through its files again with other kinds of break.
    """
    groups = _groups(paths, test_files)
    pending = {name: _mutants_of_group(groups[name], read, seed) for name in _TURNS}
    broken: set[str] = set()
    for name in itertools.cycle(_TURNS):
        if len(broken) >= count or not pending:
            return
        if name in pending and (mutant := next(pending[name], None)):
            broken.add(mutant.path)
            yield mutant
        else:
            pending.pop(name, None)


def _groups(paths: Collection[str], test_files: Collection[str]) -> dict[str, list[str]]:
    test_folders = {file.partition("/")[0] for file in test_files}
    packages = {"src"} | {path.partition("/")[0] for path in paths if path.partition("/")[2] == "__init__.py"}
    groups = defaultdict(list)
    for path in sorted(paths):
        top = path.partition("/")[0]
        if path in test_files:
            name = "tests"
        elif path in _CONFIGURATION or PurePosixPath(path).name == "conftest.py":
            name = "configuration"
        elif path.endswith(".py") and (top == path or top in packages):
            name = "code"
        else:
            name = "data" if top in packages | test_folders else "other"
        groups[name].append(path)
    return groups


def _mutants_of_group(paths: list[str], read: Callable[[str], bytes], seed: int) -> Iterator[Mutant]:
    shuffled = Random(seed).sample(paths, len(paths))
    waiting = [_mutants_of_file(path, read, Random(f"{seed} {path}")) for path in shuffled]
    while waiting:
        mutants = waiting.pop(0)
        if mutant := next(mutants, None):
            waiting.append(mutants)
            yield mutant


def _mutants_of_file(path: str, read: Callable[[str], bytes], random: Random) -> Iterator[Mutant]:
    """Yield one mutant of each kind that the file allows, in random order."""
    content = read(path)
    mutants = [Mutant(path, "deleted", None), *([Mutant(path, "emptied", b"")] if content else [])]
    text = content.decode(errors="surrogateescape")
    tokens = _tokens(path, text)
    for change in (_flipped, _changed_string):
        if edits := [(start, old, new) for start, old in tokens if (new := change(old))]:
            start, old, new = random.choice(edits)
            line = text.count("\n", 0, start) + 1
            edited = f"{text[:start]}{new}{text[start + len(old) :]}".encode(errors="surrogateescape")
            mutants.append(Mutant(path, f"line {line}: {old[:30]!a} to {new[:30]!a}", edited))
    yield from random.sample(mutants, len(mutants))


def _tokens(path: str, text: str) -> list[tuple[int, str]]:
    """Return each token with its offset. In Python, a comment is one token, so nothing in it is changed."""
    if not path.endswith(".py"):
        return [(match.start(), match[0]) for match in _TEXT_TOKEN.finditer(text)]
    offsets = [0, *itertools.accumulate(map(len, io.StringIO(text)))]
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    except (SyntaxError, UnicodeError, tokenize.TokenError):
        return []
    return [(offsets[token.start[0] - 1] + token.start[1], token.string) for token in tokens if token.string]


def _flipped(token: str) -> str | None:
    return str(int(token) + 1) if token.isdecimal() else _OPPOSITES.get(token)


def _changed_string(token: str) -> str | None:
    match = _STRING.fullmatch(token)
    return f"{token[: match.end(1)]}XX{token[match.end(1) :]}" if match else None
