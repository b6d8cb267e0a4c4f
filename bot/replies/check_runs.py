"""The names, annotations and other wording of check runs."""

from collections import defaultdict
from typing import NamedTuple

from bot.forges.base import Annotation
from bot.replies.markup import count, one_line, short
from bot.replies.opening_lines import ReplyStyle
from bot.views import PipelineView
from pipelines.worker.protocol.spec_and_report import TestReport

# GitHub takes 50 in a request, so this many cost 10 writes.
MAX_ANNOTATIONS = 500
_MAX_TESTS = 10


class CheckNames(NamedTuple):
    """No status has these names. A partial run has its own, so that it never hides a full run's failure."""

    full: str
    partial: str
    post_merge: str


def check_names(status_context: str) -> CheckNames:
    return CheckNames(
        *(f"{status_context}/{name}" for name in ("report", "partial-report", "post-merge-report"))
    )


def annotations(view: PipelineView) -> list[Annotation]:
    """Return one annotation for each line that raised an error, with the tests that failed there."""
    by_line: dict[tuple[str, int], list[tuple[str, TestReport]]] = defaultdict(list)
    for shard, test in view.problems():
        # A cleaned path would name no file.
        if test.path and test.line > 0 and test.path == one_line(test.path, limit=1000):
            by_line[test.path, test.line].append((shard.name, test))
    return [_annotation(path, line, failures) for (path, line), failures in by_line.items()]


def _annotation(path: str, line: int, failures: list[tuple[str, TestReport]]) -> Annotation:
    lines = []
    for shard, test in failures[:_MAX_TESTS]:
        lines += [
            f"{one_line(test.id)} ({one_line(shard)}, {test.cause or 'unknown'})",
            f"  {one_line(test.message)}",
        ]
    if len(failures) > _MAX_TESTS:
        lines.append(f"And {count(len(failures) - _MAX_TESTS, 'more failure')}.")
    tests = {test.id for _, test in failures}
    title = one_line(failures[0][1].id, limit=200) if len(tests) == 1 else f"{len(tests):,} tests failed here"
    return Annotation(path=path, line=line, title=title, message="\n".join(lines))


def too_many_annotations(total: int) -> str:
    return f"Tests failed at {total:,} lines. Only the first {MAX_ANNOTATIONS} are annotated."


def outdated_check(style: ReplyStyle, *, checked: str, head: str) -> str:
    return (
        f"That check is for {short(checked)}, and the head is now {short(head)}. "
        f"To test the head, comment {style.command('run')}."
    )
