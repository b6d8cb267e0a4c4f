"""The failures in a reply: the author's own first, each with its file and line, and the advice once."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bot.replies.advice import advice_for
from bot.replies.markup import block, code, count, folded, one_line, paragraphs, table
from bot.replies.opening_lines import ReplyStyle
from bot.replies.reproduction import MAX_ID, reproduce_command
from bot.views import PipelineView
from bot.views import Problem as Problem
from pipelines.triage.groups import blame_of, group_failures
from pipelines.worker.printable import printable
from pipelines.worker.protocol.spec_and_report import Cause, TestReport

# Failures with one cause and one signature.
Group = Sequence[Problem]

_LINES = 45
# These limits keep a report of any number of failures within one GitHub comment.
_MAX_GROUPS = 12
_MAX_FURTHER = 30
_MAX_WAIVERS = 12
_MAX_GRID_ROWS = 12
_MAX_OPEN_GRID_ROWS = 3
_MAX_CHARACTERS = 30_000

_HEADINGS: dict[Cause, str] = {
    "this_change": "This change broke it",
    "fails_on_base": "It fails on the base too",
    "unknown": "The cause is unknown",
    "timeout": "It ran out of time",
    "crash": "Its process crashed",
    "infrastructure": "The machine failed, not the code",
}


class _Detail(NamedTuple):
    """How much is shown of each group. With no error lines, the message shares the test's line."""

    tests: int
    error_lines: int
    # One command for each place of failure, or else one for each section.
    all_commands: bool = False


# A report uses the first of these that fits.
_DETAILS = (
    _Detail(tests=12, error_lines=6, all_commands=True),
    _Detail(tests=12, error_lines=3),
    _Detail(tests=12, error_lines=1),
    _Detail(tests=3, error_lines=2),
    _Detail(tests=1, error_lines=2),
    _Detail(tests=1, error_lines=1),
    _Detail(tests=1, error_lines=0),
)


@dataclass
class _Section:
    """The groups that have the same blame, and so get the same advice."""

    groups: list[Group]
    is_error: bool
    # How many of the groups are shown.
    length: int = 1

    @property
    def failures(self) -> list[Problem]:
        return [failure for group in self.groups for failure in group]

    @property
    def shown(self) -> list[Group]:
        return self.groups[: self.length]


def failure_report(
    style: ReplyStyle, view: PipelineView, problems: Sequence[Problem] | None = None, *, lines: int = _LINES
) -> str | None:
    """Report the pipeline's problems, or just those given, in as much detail as fits in `lines`."""
    sections = _sections(list(view.problems()) if problems is None else problems)
    if not sections:
        return None
    headings = list(_headings(style, view, sections))
    waivers, grid = _waivers(style, view, sections), _folded_grid(style, view)
    further = [group for section in sections for group in section.groups[section.length :]]
    rest = _further_failures(style, view, further)
    # Whoever reproduces a failure has its command, and wants what pytest would print.
    traceback = _traceback(sections[0].groups[0][0][1]) if view.ran_once else None
    few = sum(len(section.failures) for section in sections) <= _MAX_GROUPS
    for detail in [one._replace(tests=_MAX_GROUPS) for one in _DETAILS] if few else _DETAILS:
        listings = (_listing(heading, one, detail) for heading, one in zip(headings, sections, strict=True))
        commands = None if view.ran_once else _commands(view, sections, detail)
        parts = [*listings, rest, commands, waivers, grid]
        report = paragraphs(*parts)
        # A fold takes one line on the screen.
        hidden = sum(part.count("\n") for part in parts if part and part.startswith("<details>"))
        if report.count("\n") - hidden < lines and sum(len(part or "") for part in parts) <= _MAX_CHARACTERS:
            break
    return paragraphs(report, traceback)


def outcomes_by_gpu(view: PipelineView) -> str | None:
    """Return a table, by SM, of the tests that fail on one GPU and not on another."""
    outcomes: dict[str, dict[int, str]] = defaultdict(dict)
    for shard in view.shards:
        for test in shard.tests:
            if shard.sm and outcomes[test.id].get(shard.sm) != "failed":
                outcomes[test.id][shard.sm] = test.outcome
    differing = {test: by_sm for test, by_sm in outcomes.items() if {"failed"} < set(by_sm.values())}
    if not differing:
        return None
    sms = sorted({sm for by_sm in differing.values() for sm in by_sm})
    rows = [(code(test, limit=150), *(by_sm.get(sm, "") for sm in sms)) for test, by_sm in differing.items()]
    shown = f" (the first {_MAX_GRID_ROWS} of {len(rows):,} tests)" if len(rows) > _MAX_GRID_ROWS else ""
    return paragraphs(
        f"The outcome depends on the GPU{shown}:",
        table(("Test", *(f"SM {sm}" for sm in sms)), rows[:_MAX_GRID_ROWS]),
    )


def _sections(problems: Sequence[Problem]) -> list[_Section]:
    """Sort the groups into sections, and choose the 12 to show. Every section shows at least one."""
    by_blame: dict[tuple[Cause, bool], list[Group]] = defaultdict(list)
    for group in group_failures(problems):
        is_error = all(shard.is_error(test) for shard, test in group.failures)
        by_blame[blame_of(group.failures[0][1]), is_error].append(group.failures)
    sections = [_Section(_varied(groups), is_error) for (_, is_error), groups in by_blame.items()]
    room = _MAX_GROUPS - len(sections)
    for section in sections:
        section.length = min(len(section.groups), room + 1)
        room -= section.length - 1
    return sections


def _varied(groups: Sequence[Group]) -> list[Group]:
    """Put a group of each place first, so that the cases of one test do not crowd out the other tests."""
    seen: Counter[str] = Counter()

    def rank(group: Group) -> int:
        place = _place(group[0][1])
        seen[place] += bool(place)
        return max(seen[place], 1)

    return sorted(groups, key=rank)


def _headings(style: ReplyStyle, view: PipelineView, sections: Sequence[_Section]) -> Iterator[str]:
    """Yield each section's heading, with the advice that no earlier section has given."""
    given: set[str] = set()
    for section in sections:
        failures = section.failures
        causes = list(dict.fromkeys(test.cause or "unknown" for _, test in failures))
        title = _HEADINGS[causes[0] if len(causes) == 1 else blame_of(failures[0][1])]
        title, noun = ("The stage is in error", "error") if section.is_error else (title, "failure")
        facts = ", ".join([*map(code, causes), count(len(failures), noun)])
        shard = _only_shard(section)
        advice = [text for text in advice_for(style, view, failures).sentences if text not in given]
        given.update(advice)
        yield " ".join([f"**{title}** ({facts}){f' in {code(shard)}' if shard else ''}.", *advice])


def _only_shard(section: _Section) -> str | None:
    names = {shard.name for shard, _ in section.failures}
    return names.pop() if len(names) == 1 else None


def _listing(heading: str, section: _Section, detail: _Detail) -> str:
    with_shard = _only_shard(section) is None
    lines = []
    for group in section.shown:
        names = [_name(failure, with_shard=with_shard) for failure in group[: detail.tests]]
        if len(group) > detail.tests:
            names[-1] += f" and {len(group) - detail.tests:,} more like it"
        errors = _error_lines(group[0][1])
        if detail.error_lines:
            lines += [f"  {name}" for name in names if name]
            lines += [f"    {line}" for line in errors[: detail.error_lines]]
        else:
            lines += ["  " + ": ".join(filter(None, [name, *errors[:1]])) for name in names]
    return f"{heading}\n{block(lines)}"


def _name(failure: Problem, *, with_shard: bool, limit: int = MAX_ID) -> str:
    """Name a failure as in `H100-PyTorch-1: lib/moe.py:12 in test_moe.py::test_routing`."""
    shard, test = failure
    name = "" if test.id in (shard.name, shard.stage) else one_line(test.id, limit=limit)
    located = " in ".join(filter(None, [_place(test), name]))
    return ": ".join(filter(None, [one_line(shard.name, limit=80) if with_shard else "", located]))


def _place(test: TestReport) -> str:
    return test.path and f"{one_line(test.path, limit=200)}:{test.line}"


def _error_lines(test: TestReport) -> list[str]:
    """Return the message, and then the traceback lines that pytest marks with "E"."""
    marked = [one_line(line[1:], limit=200) for line in test.details.splitlines() if line.startswith("E ")]
    first = one_line(test.message)
    rest = [line for line in marked if line and line[:150] not in first]
    return [first, *rest] if first else rest


def _traceback(test: TestReport) -> str | None:
    lines = printable(test.details).splitlines()
    return f"The traceback of {code(test.id)}:\n{block(lines)}" if lines else None


def _further_failures(style: ReplyStyle, view: PipelineView, groups: Sequence[Group]) -> str | None:
    failures = [failure for group in groups for failure in group]
    if not failures:
        return None
    more = f"And {count(len(failures), 'more failure')}"
    if style.terminal:
        return f"{more}, which {style.command('logs')} shows."
    if view.url:
        return f"{more}, [on the page]({view.url}#failures)."
    lines = [
        f"  {_name(failure, with_shard=True, limit=200)}: {one_line(failure[1].message, limit=150)}"
        for failure in failures[:_MAX_FURTHER]
    ]
    lines += [f"  and {len(failures) - _MAX_FURTHER:,} more"] if len(failures) > _MAX_FURTHER else []
    return folded(more, block(lines))


def _commands(view: PipelineView, sections: Sequence[_Section], detail: _Detail) -> str | None:
    """Return the commands that reproduce the failures shown. Nobody can reproduce a machine's failure."""
    by_place: dict[object, list[Problem]] = defaultdict(list)
    for number, section in enumerate(sections):
        for group in section.shown:
            first = group[0][1]
            if first.cause != "infrastructure":
                by_place[number, detail.all_commands and (_place(first) or id(group))] += group
    commands = list(dict.fromkeys(reproduce_command(view, failures) for failures in by_place.values()))
    return f"To reproduce it:\n{block(commands)}" if commands else None


def _waivers(style: ReplyStyle, view: PipelineView, sections: Sequence[_Section]) -> str | None:
    offers = (advice_for(style, view, group).waivers for section in sections for group in section.shown)
    lines = list(dict.fromkeys(line for offer in offers for line in offer))
    if not 0 < len(lines) <= _MAX_WAIVERS:
        return None
    return f"To waive it, add to {code(view.notes.waiver_file)}:\n{block(lines)}"


def _folded_grid(style: ReplyStyle, view: PipelineView) -> str | None:
    grid = outcomes_by_gpu(view)
    if grid is None or style.terminal or grid.count("\n| `") <= _MAX_OPEN_GRID_ROWS:
        return grid
    return folded("The outcomes by GPU", grid)
