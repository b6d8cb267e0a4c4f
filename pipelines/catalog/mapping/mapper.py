"""From tests to the entries and stages that run them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipelines.catalog.catalog import Catalog
from pipelines.catalog.files import Files
from pipelines.catalog.formats.entries import is_single, leaves_out, selectors, split_markers, straighten
from pipelines.catalog.model import Entry, Stage, Waiver
from pipelines.catalog.static_tests.static_test import StaticTest
from pipelines.catalog.static_tests.targets import Sources, is_test_file
from pipelines.catalog.waivers.entry_overlap import may_cover, spelled_nodes, wholly_in_model
from pipelines.worker.protocol.matching import containers, holds, mentions, normal_id, path_of
from pipelines.worker.protocol.paths import repository_path

_BY_PARAMETERS = "only pytest knows whether it has such a case"
_NOT_IN_SOURCE = "its source shows no such test"
_NOT_A_TEST_FILE = "only pytest knows whether it collects a file of that name"
_NEGATED = "the pattern is only in what its options leave out"
_IN_MARKERS = "the pattern is only in its TIMEOUT or ISOLATION"


class Match(NamedTuple):
    """The part of an entry that a question is about."""

    # Folders, files, classes, functions or single tests.
    nodes: tuple[str, ...]
    # Every test of the entry is meant.
    whole: bool = False
    # Why the entry may not run them after all.
    doubt: str | None = None
    # The entry is worth showing, but not worth a GPU.
    unlikely: bool = False


class Hit(NamedTuple):
    stage: Stage
    entry: Entry
    # As the user gave it; "" where the question names no tests.
    pattern: str
    match: Match


class _Pattern:
    """A pattern, with the ways in which a piece of it can be read as a place inside a target."""

    def __init__(self, text: str) -> None:
        self.text = text
        path = path_of(text)
        self.unread_file = path if "." in path and not is_test_file(path) else None
        # Each way to cut a word of the pattern into a folder, file, class or function, and the rest.
        self._cuts = [
            (holder.lower(), piece[len(holder) :], piece)
            for piece in map(normal_id, text.split())
            for holder in dict.fromkeys((*containers(piece)[:-1], piece.partition("[")[0]))
            if holder and holder != piece
        ]

    def place_in(self, target: str) -> tuple[str, bool] | None:
        """Give the node inside the target that the pattern names, and whether it spells its whole path."""
        lowered = target.lower()
        if target == ".":
            return (self.text, True) if len(self.text.split()) == 1 and ".py" in self.text else None
        for holder, rest, piece in self._cuts:
            node = target + rest
            ends_here = lowered == holder or lowered.endswith((f"/{holder}", f"::{holder}"))
            if ends_here and mentions(self.text, f"{node} {piece}"):
                return node, lowered == holder
        return None


class Mapper:
    """Answers which entries hold which tests, from the lists' text and then from the tests' source."""

    def __init__(self, catalog: Catalog, files: Files) -> None:
        self.catalog = catalog
        self.sources = Sources(files, catalog.table.tests_root)

    def relative(self, pattern: str) -> str:
        """Rewrite as an id a pattern copied with the tests root in front, or a list's markers behind."""
        root = self.catalog.table.tests_root
        unmarked = split_markers(pattern)[0]
        # In lower case, `isolation` is more likely a word of the test's name.
        if pattern[len(unmarked) :].isupper():
            pattern = unmarked
        pieces = []
        for piece in straighten(pattern).split():
            piece = piece.removeprefix("./")
            for prefix in (f"{root}/", "tests/"):
                rest = piece.removeprefix(prefix)
                same_path = repository_path(root, path_of(rest)) == path_of(piece).rstrip("/")
                if rest and rest != piece and same_path and not self._listed(piece):
                    piece = rest
                    break
            pieces.append(piece)
        return " ".join(pieces)

    def _listed(self, text: str) -> bool:
        return any(text in entry.text for entry in self.catalog.listed())

    def is_test_id(self, text: str) -> bool | None:
        """Say whether a text with `*` in its parameters is a test's id. None: only pytest can tell."""
        function, _, parameters = text.partition("[")
        if not is_single(text) or "*" in function or "*" not in parameters:
            return False
        tests = self.sources.tests_in(function)
        if any(test.id == text for test in tests) or any(
            text in one.targets for one in self.catalog.listed()
        ):
            return True
        # Cases may come from another package, and `[*]` is a needless way to name them all.
        possible = any(
            test.computed or test.unread or "*" in test.words or parameters == "*]"
            for test in tests
            if test.words is not None
        )
        return None if possible else False

    def first_listed(self, pattern: str) -> Entry | None:
        """Give an entry that holds a matching test, whether or not a stage gets it."""
        wanted = _Pattern(self.relative(pattern))
        return next((entry for entry in self.catalog.listed() if self._match(entry, wanted)), None)

    def hits(
        self, stages: Sequence[Stage], patterns: Sequence[str] = ("",), model_patterns: Sequence[str] = ()
    ) -> Iterator[Hit]:
        """Yield each entry of each stage that holds tests of the model which a pattern names."""
        for given in patterns:
            pattern = _Pattern(self.relative(given))
            matches: dict[str, Match | None] = {}
            for stage in stages:
                for entry in self.catalog.entries(stage) if stage.run is None else ():
                    if entry.written not in matches:
                        match = self._match(entry, pattern)
                        matches[entry.written] = match and self._in_model(entry, match, model_patterns)
                    if match := matches[entry.written]:
                        yield Hit(stage, entry, given, match)

    def _match(self, entry: Entry, pattern: _Pattern) -> Match | None:
        if not mentions(pattern.text, entry.written):
            if self._names_unread_file(entry, pattern):
                return Match((pattern.text,), doubt=_NOT_A_TEST_FILE)
            return self._inside(entry, pattern)
        named = tuple(target for target in entry.targets if mentions(pattern.text, target))
        if len(named) == len(entry.targets):
            return Match(named, whole=True)
        if named:
            inside = self._inside(entry, pattern)
            return Match(tuple(dict.fromkeys(named + (inside.nodes if inside else ()))))
        return self._beside_targets(entry, pattern)

    def _names_unread_file(self, entry: Entry, pattern: _Pattern) -> bool:
        """Say whether it is an id in a file that only pytest's settings could make a test, as a doctest's."""
        return (
            pattern.unread_file is not None
            and any(
                target != pattern.unread_file and holds(target, pattern.unread_file)
                for target in entry.targets
            )
            and self.sources.test_files(pattern.unread_file) == [pattern.unread_file]
            and not leaves_out(entry, pattern.text)
        )

    def _beside_targets(self, entry: Entry, pattern: _Pattern) -> Match:
        """Judge a pattern that is in the entry's line, but in no single one of its targets."""
        whole = Match(entry.targets, whole=True)
        words = " ".join(entry.options).replace("(", " ").split()
        if not mentions(pattern.text, entry.text):
            otherwise = Match(entry.targets, doubt=_IN_MARKERS, unlikely=True)
        elif " -" in pattern.text:
            return whole
        elif any(word == "not" or word.startswith(("--ignore", "--deselect")) for word in words):
            otherwise = Match(entry.targets, doubt=_NEGATED, unlikely=True)
        elif "or" in words:
            # The other alternatives select tests that nobody asked for.
            otherwise = whole
        else:
            return whole
        return self._inside(entry, pattern) or otherwise

    def _inside(self, entry: Entry, pattern: _Pattern) -> Match | None:
        sure: list[str] = []
        possible: list[str] = []
        refuted: list[str] = []
        for target in entry.targets:
            if is_single(target):
                continue
            found = len(sure) + len(possible)
            node, anchored = pattern.place_in(target) or (None, False)
            for test in self.sources.tests_in(target, pattern=pattern.text):
                if (answer := test.mentioned_by(pattern.text)) is not False:
                    narrowest = node if node and holds(test.id, node) else test.id
                    (sure if answer else possible).append(narrowest)
            if node and found == len(sure) + len(possible):
                if not self.sources.refutes(node, within=target):
                    sure.append(node)
                elif anchored:
                    refuted.append(node)
        sure, possible, refuted = (_kept(entry, nodes) for nodes in (sure, possible, refuted))
        if sure or possible:
            return Match((*sure, *possible), doubt=_selector(entry) or (None if sure else _BY_PARAMETERS))
        return Match(tuple(refuted), doubt=_NOT_IN_SOURCE, unlikely=True) if refuted else None

    def _in_model(self, entry: Entry, match: Match, patterns: Sequence[str]) -> Match | None:
        if all(wholly_in_model(node, patterns) for node in match.nodes):
            return match
        answers = {test.id: test.in_model(patterns) for test in self.tests(entry, match.nodes)}
        nodes = tuple(node for node, answer in answers.items() if answer is not False)
        doubt = match.doubt or _selector(entry) or (None if any(answers.values()) else _BY_PARAMETERS)
        return match._replace(nodes=nodes, whole=False, doubt=doubt) if nodes else None

    def tests(self, entry: Entry, nodes: Sequence[str]) -> Iterator[StaticTest]:
        """Yield what is known of the entry's tests in these nodes."""
        for node in nodes:
            yield from (test for test in self.sources.presumed_in(node) if not leaves_out(entry, test.id))

    def excuses(self, waiver: Waiver, entry: Entry, test: StaticTest) -> bool | None:
        """Say whether a waiver, wherever it is in scope, covers a test: True, False, or None for in part."""
        model_patterns = self.catalog.model_patterns(waiver)
        named = waiver.entry == entry.text or test.covered_by(waiver.entry)
        if model_patterns is None or named is False:
            return False
        member = test.in_model(model_patterns)
        return False if member is False else named and member

    def touches(self, waiver: Waiver, entry: Entry, nodes: Sequence[str]) -> bool:
        """Say whether a waiver covers any test of the entry in these nodes, going by their source."""
        return any(self.catalog.covers_whole(waiver, entry, node) for node in nodes) or any(
            self.waived_tests(waiver, entry, nodes)
        )

    def waived_tests(self, waiver: Waiver, entry: Entry, nodes: Sequence[str]) -> Iterator[StaticTest]:
        """Yield the entry's tests in these nodes that a waiver covers, wholly or in part."""
        for node in nodes:
            if waiver.entry != entry.text and not may_cover(waiver.entry, node):
                continue
            # What the pattern spells out in full spares reading the rest of a folder.
            spelled = spelled_nodes(waiver.entry)
            inner = (
                spelled[-1] if spelled and waiver.entry != entry.text and holds(node, spelled[-1]) else node
            )
            if inner != node and self.sources.refutes(inner, within=node):
                continue
            for test in self.tests(entry, [inner]):
                if self.excuses(waiver, entry, test) is not False:
                    yield test

    def waivers(self, hit: Hit) -> list[Waiver]:
        """Give the waivers that touch the tests of a hit, in file order."""
        waivers = self.catalog.waivers_on(hit.stage, hit.entry)
        return [waiver for waiver in waivers if self.touches(waiver, hit.entry, hit.match.nodes)]


def _kept(entry: Entry, nodes: list[str]) -> list[str]:
    return [node for node in nodes if not leaves_out(entry, node)]


def _selector(entry: Entry) -> str | None:
    """Say that the entry picks among its tests in a way that only pytest can follow, if it does."""
    options = " and ".join(f'{name} "{value}"' for name, value in selectors(entry))
    return f"{options} may leave the test out" if options else None
