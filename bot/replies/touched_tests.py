"""Names the tests that a change touches and that its run leaves out."""

from collections.abc import Iterator

from bot.pipeline_notes import LeftOutTests
from bot.replies.markup import code, count, named
from bot.views import PipelineView
from pipelines.worker.protocol.matching import containers

_TOUCHED = "Tests that this change touches and that"
_MAX_LINES = 10
_RAN = ("passed", "flaky", "failed")


def touched_test_lines(view: PipelineView) -> list[str]:
    notes = view.notes
    lines = [
        f"{_TOUCHED} {_why(group)}: {named(group.tests)}.{_how_to_run(group)}"
        for group in notes.tests_left_out
    ]
    full_pass = (view.command, view.state) == ("run", "success") and not notes.partial_flags
    # A view loaded without its entries cannot show which tests ran.
    if notes.tests_to_confirm and full_pass and any(shard.entries for shard in view.shards):
        lines += _unconfirmed(view)
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"And {count(len(lines) - _MAX_LINES, 'more group')} of such tests."]
    if notes.tests_waived:
        lines.append(
            f"{_TOUCHED} an existing waiver excuses, wholly or in part: "
            f"{named(notes.tests_waived)}. To test them, narrow or remove {named(notes.excusing_waivers)} in "
            f"{code(notes.waiver_file)}."
        )
    return lines


def _unconfirmed(view: PipelineView) -> Iterator[str]:
    """Name the tests that the run's stages list, and that a skip, `-k`, `-m` or a hook left out."""
    ran = _ran(view)
    for group in view.notes.tests_to_confirm:
        if missing := [test for test in group.tests if test not in ran]:
            elsewhere = f" {code(group.stage)} lists them too.{_how_to_run(group)}" if group.stage else ""
            yield f"{_TOUCHED} were skipped or not selected: {named(missing)}.{elsewhere}"


def _ran(view: PipelineView) -> set[str]:
    """Return the entries, files, classes and functions in which at least one test ran."""
    entries = [entry for shard in view.shards for entry in shard.entries]
    tests = (test for entry in entries for test in entry.tests if test.outcome in _RAN)
    return {
        *(entry.entry for entry in entries if entry.outcome in _RAN),
        *(holder for test in tests for holder in containers(test.id)),
    }


def _why(group: LeftOutTests) -> str:
    stage = code(group.stage)
    return {
        "post_merge": f"run only after the merge, in {stage}",
        "on_request": f"run only on request, in {stage}",
        "restricted": f"need {stage}, which you may not start",
        "no_machine": f"need {stage}, which cannot run here ({code(group.obstacle)})",
    }[group.reason]


def _how_to_run(group: LeftOutTests) -> str:
    flag = code(f'--extra-stage "{group.stage}"')
    return {
        "post_merge": f" Run them now with {flag} or `--post-merge`.",
        "on_request": f" Run them with {flag}.",
        "restricted": f" Someone who may start it can run them with {flag} or `--add-multi-gpu-test`.",
        "no_machine": f" Where the stage can run, use {flag}.",
    }[group.reason]
