"""Finds the entries and stages that run the tests matching a pattern or a model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipelines.catalog.files import Files
from pipelines.catalog.formats.entries import excludes, is_single_test, plain_quotes, selectors, split_markers
from pipelines.catalog.model import Entry, Stage, Waiver
from pipelines.catalog.stage_contents import Catalog
from pipelines.catalog.static_tests.finder import StaticTestFinder
from pipelines.catalog.static_tests.static_test import StaticTest
from pipelines.catalog.waivers.applies_to_entry import literal_nodes, may_cover, unescaped, wholly_in_model
from pipelines.worker.observing.in_process.paths import is_test_file
from pipelines.worker.protocol.matching import containers, holds, in_model, mentions, normal_id, path_of
from pipelines.worker.protocol.tests_root import repository_path

_BY_PARAMETERS = "only pytest knows whether it has such a case"
_NOT_IN_SOURCE = "its source shows no such test"
_NOT_A_TEST_FILE = "only pytest knows whether it collects a file of that name"
_NEGATED = "the pattern is only in what its options leave out"
_IN_MARKERS = "the pattern is only in its TIMEOUT or ISOLATION"


class MatchedTests(NamedTuple):
    """The tests of an entry that match a search."""

    # Folders, files, classes, functions or single tests.
    nodes: tuple[str, ...]
    # Every test of the entry matches.
    whole: bool = False
    # Why the entry might not actually run them.
    doubt: str | None = None
    # The match is shown to the user, but is too doubtful to run a stage for.
    unlikely: bool = False


class SearchHit(NamedTuple):
    """One entry of one stage that has tests matching a search."""

    stage: Stage
    entry: Entry
    # The pattern as the user typed it, or "" if the search has none.
    pattern: str
    match: MatchedTests


class _Pattern:
    """A test pattern, which may name a node inside one of an entry's targets."""

    def __init__(self, text: str) -> None:
        self.text = text
        path = path_of(text)
        self.non_test_file = path if "." in path and not is_test_file(path) else None
        # Each way to cut a word of the pattern into a folder, file, class or function, and the rest.
        self._cuts = [
            (container.lower(), piece[len(container) :], piece)
            for piece in map(normal_id, text.split())
            for container in dict.fromkeys((*containers(piece)[:-1], piece.partition("[")[0]))
            if container and container != piece
        ]

    def node_in(self, target: str) -> tuple[str, bool] | None:
        """Return the node in the target that the pattern names, and whether the pattern has its full path."""
        lowered = target.lower()
        if target == ".":
            return (self.text, True) if len(self.text.split()) == 1 and ".py" in self.text else None
        for container, rest, piece in self._cuts:
            node = target + rest
            ends_here = lowered == container or lowered.endswith((f"/{container}", f"::{container}"))
            if ends_here and mentions(self.text, f"{node} {piece}"):
                return node, lowered == container
        return None


class Mapper:
    """Searches the entries for tests: first in the lists' text, then in the tests' source."""

    def __init__(self, catalog: Catalog, files: Files) -> None:
        self.catalog = catalog
        self.test_finder = StaticTestFinder(files, catalog.table.tests_root)

    def relative(self, pattern: str) -> str:
        """Strip a pasted pattern of the tests root in front, and of TIMEOUT or ISOLATION behind."""
        root = self.catalog.table.tests_root
        unmarked = split_markers(pattern)[0]
        # In lower case, `isolation` is more likely a word of the test's name.
        if pattern[len(unmarked) :].isupper():
            pattern = unmarked
        pieces = []
        for piece in plain_quotes(pattern).split():
            piece = piece.removeprefix("./")
            for prefix in (f"{root}/", "tests/"):
                rest = piece.removeprefix(prefix)
                same_path = repository_path(root, path_of(rest)) == path_of(piece).rstrip("/")
                if rest and rest != piece and same_path and not self._occurs_in_lists(piece):
                    piece = rest
                    break
            pieces.append(piece)
        return " ".join(pieces)

    def _occurs_in_lists(self, text: str) -> bool:
        return any(text in entry.text for entry in self.catalog.listed())

    def is_test_id(self, text: str) -> bool | None:
        """Return whether a text with `*` in its parameters is a real test id; None if only pytest knows."""
        function, _, parameters = text.partition("[")
        if not is_single_test(text) or "*" in function or "*" not in parameters:
            return False
        tests = self.test_finder.tests_in(function)
        is_listed = any(text in entry.targets for entry in self.catalog.listed())
        if is_listed or any(test.id == text for test in tests):
            return True
        # Parameters may come from another package. `[*]` may be literal too, since as a wildcard it would add
        # nothing to the function's name.
        possible = any(
            test.computed or test.unread or "*" in test.words or parameters == "*]"
            for test in tests
            if test.words is not None
        )
        return None if possible else False

    def first_listed(self, pattern: str) -> Entry | None:
        """Return the first entry that has a matching test, whether or not a stage runs it."""
        wanted = _Pattern(self.relative(pattern))
        return next((entry for entry in self.catalog.listed() if self._match(entry, wanted)), None)

    def search(
        self, stages: Sequence[Stage], patterns: Sequence[str] = ("",), model_patterns: Sequence[str] = ()
    ) -> Iterator[SearchHit]:
        """Yield each entry of the stages with tests that match a pattern and belong to the model."""
        for given in patterns:
            pattern = _Pattern(self.relative(given))
            matches: dict[str, MatchedTests | None] = {}
            for stage in stages:
                for entry in self.catalog.entries(stage) if stage.run is None else ():
                    if entry.written not in matches:
                        match = self._match(entry, pattern)
                        matches[entry.written] = match and self._match_in_model(entry, match, model_patterns)
                    if match := matches[entry.written]:
                        yield SearchHit(stage, entry, given, match)

    def _match(self, entry: Entry, pattern: _Pattern) -> MatchedTests | None:
        if not mentions(pattern.text, entry.written):
            if self._names_non_test_file(entry, pattern):
                return MatchedTests((pattern.text,), doubt=_NOT_A_TEST_FILE)
            return self._match_inside_targets(entry, pattern)
        named = tuple(target for target in entry.targets if mentions(pattern.text, target))
        if len(named) == len(entry.targets):
            return MatchedTests(named, whole=True)
        if named:
            inside = self._match_inside_targets(entry, pattern)
            return MatchedTests(tuple(dict.fromkeys(named + (inside.nodes if inside else ()))))
        return self._match_outside_targets(entry, pattern)

    def _names_non_test_file(self, entry: Entry, pattern: _Pattern) -> bool:
        """Return whether the pattern names a file in the entry that is not named like a test file.

        pytest's settings may still collect it, for its doctests for example.
        """
        file = pattern.non_test_file
        if file is None or not any(target != file and holds(target, file) for target in entry.targets):
            return False
        return self.test_finder.test_files(file) == [file] and not excludes(entry, pattern.text)

    def _match_outside_targets(self, entry: Entry, pattern: _Pattern) -> MatchedTests:
        """Match a pattern that occurs in the entry's line, but not within any one target."""
        whole = MatchedTests(entry.targets, whole=True)
        words = " ".join(entry.options).replace("(", " ").split()
        if not mentions(pattern.text, entry.text):
            otherwise = MatchedTests(entry.targets, doubt=_IN_MARKERS, unlikely=True)
        elif " -" in pattern.text:
            return whole
        elif any(word == "not" or word.startswith(("--ignore", "--deselect")) for word in words):
            otherwise = MatchedTests(entry.targets, doubt=_NEGATED, unlikely=True)
        elif "or" in words:
            # With `-k "a or b"`, the whole entry also runs tests that were not asked for.
            otherwise = whole
        else:
            return whole
        return self._match_inside_targets(entry, pattern) or otherwise

    def _match_inside_targets(self, entry: Entry, pattern: _Pattern) -> MatchedTests | None:
        """Match a pattern against the tests that the source shows inside the entry's targets."""
        sure: list[str] = []
        possible: list[str] = []
        absent: list[str] = []
        for target in entry.targets:
            if is_single_test(target):
                continue
            found = len(sure) + len(possible)
            node, has_full_path = pattern.node_in(target) or (None, False)
            for test in self.test_finder.tests_in(target, pattern=pattern.text):
                if (answer := test.mentioned_by(pattern.text)) is not False:
                    narrowest = node if node and holds(test.id, node) else test.id
                    (sure if answer else possible).append(narrowest)
            if node and found == len(sure) + len(possible):
                if not self.test_finder.is_absent(node, within=target):
                    sure.append(node)
                elif has_full_path:
                    absent.append(node)
        sure, possible, absent = (_not_excluded(entry, nodes) for nodes in (sure, possible, absent))
        if sure or possible:
            doubt = _selector_doubt(entry) or (None if sure else _BY_PARAMETERS)
            return MatchedTests((*sure, *possible), doubt=doubt)
        return MatchedTests(tuple(absent), doubt=_NOT_IN_SOURCE, unlikely=True) if absent else None

    def _match_in_model(
        self, entry: Entry, match: MatchedTests, patterns: Sequence[str]
    ) -> MatchedTests | None:
        """Reduce a match to the model's tests."""
        if all(wholly_in_model(node, patterns) for node in match.nodes):
            return match
        answers = {test.id: test.in_model(patterns) for test in self.tests(entry, match.nodes)}
        nodes = tuple(node for node, answer in answers.items() if answer is not False)
        doubt = match.doubt or _selector_doubt(entry) or (None if any(answers.values()) else _BY_PARAMETERS)
        return match._replace(nodes=nodes, whole=False, doubt=doubt) if nodes else None

    def tests(self, entry: Entry, nodes: Sequence[str]) -> Iterator[StaticTest]:
        """Yield the entry's tests in these nodes, as far as the source shows them."""
        tests = (test for node in nodes for test in self.test_finder.assumed_tests_in(node))
        return (test for test in tests if not excludes(entry, test.id))

    def excuses(self, waiver: Waiver, entry: Entry, test: StaticTest) -> bool | None:
        """Return whether a waiver covers a test, ignoring its scope; None if it may cover some cases."""
        model_patterns = self.catalog.model_patterns(waiver)
        named = waiver.entry == entry.text or test.covered_by(waiver.entry)
        if model_patterns is None or named is False:
            return False
        member = test.in_model(model_patterns)
        return False if member is False else named and member

    def excuses_in_model(self, waiver: Waiver, entry: Entry, test: StaticTest, model: str) -> bool | None:
        """Return whether a waiver covers the test's cases that belong to the model; None if only some."""
        if waiver.is_for_model(model):
            return waiver.entry == entry.text or test.covered_by(waiver.entry)
        patterns = self.catalog.table.models[model]
        answer = self.excuses(waiver, entry, test)
        # If the model and the waiver each match only some cases, assume that these are different cases,
        # unless the waiver's pattern names the model.
        both_partial = answer is None and test.in_model(patterns) is None
        return False if both_partial and not in_model(unescaped(waiver.entry), patterns) else answer

    def touches(self, waiver: Waiver, entry: Entry, nodes: Sequence[str]) -> bool:
        """Return whether, judging by the source, a waiver covers any of the entry's tests in these nodes."""
        return any(self.catalog.covers_whole(waiver, entry, node) for node in nodes) or any(
            self.waived_tests(waiver, entry, nodes)
        )

    def waived_tests(self, waiver: Waiver, entry: Entry, nodes: Sequence[str]) -> Iterator[StaticTest]:
        """Yield the entry's tests in these nodes that a waiver covers, wholly or in part."""
        names_entry = waiver.entry == entry.text
        for node in nodes:
            if not names_entry and not may_cover(waiver.entry, node):
                continue
            # If the waiver names a file inside this folder, parse only that file.
            spelled = [] if names_entry else literal_nodes(waiver.entry)
            inner = spelled[-1] if spelled and holds(node, spelled[-1]) else node
            if inner != node and self.test_finder.is_absent(inner, within=node):
                continue
            for test in self.tests(entry, [inner]):
                if self.excuses(waiver, entry, test) is not False:
                    yield test

    def waivers(self, hit: SearchHit) -> list[Waiver]:
        """Return the waivers that cover any of the hit's tests, in file order."""
        waivers = self.catalog.waivers_on(hit.stage, hit.entry)
        return [waiver for waiver in waivers if self.touches(waiver, hit.entry, hit.match.nodes)]


def _not_excluded(entry: Entry, nodes: list[str]) -> list[str]:
    return [node for node in nodes if not excludes(entry, node)]


def _selector_doubt(entry: Entry) -> str | None:
    """Return a doubt if the entry has `-k`, `-m` or `--ignore-glob`, which only pytest can evaluate."""
    options = " and ".join(f'{name} "{value}"' for name, value in selectors(entry))
    return f"{options} may leave the test out" if options else None
