"""The `stagebot run` command that reproduces a failure."""

import re
import shlex
from collections.abc import Iterable

from bot.replies.markup import one_line
from bot.views import PipelineView, Problem, ShardView
from pipelines.worker.protocol.matching import function_of, path_of
from pipelines.worker.protocol.spec_and_report import Scope, TestReport

MAX_ID = 400
_COMMIT_DIGITS = 12
_MAX_PATTERN_CHARACTERS = 1_000
# From the least that has to run for a failure to repeat, to the most.
_SCOPES: tuple[Scope, ...] = ("test", "file", "job")
# The worker numbers the tests that share an id.
_COPY_NUMBER = re.compile(r" \(\d+\)$")


def reproduce_command(view: PipelineView, failures: Iterable[Problem]) -> str:
    """Return the command for the failure that needs the fewest other tests in order to fail."""
    shard, test = min(failures, key=lambda failure: _SCOPES.index(failure[1].trial.scope))
    is_test = shard.names_test(test) and not shard.is_error(test)
    words = _selection(view, shard, test) if is_test else [shard.stage]
    if view.tested_merge and view.notes.merged_into:
        # The base may have moved on, so name the very commit that was merged.
        words += ["--merge", "--base", view.notes.merged_into[:_COMMIT_DIGITS]]
    return shlex.join(["stagebot", "run", "--stage-list", *words])


def _selection(view: PipelineView, shard: ShardView, test: TestReport) -> list[str]:
    """Return a stage or shard, and the flags that select the test with any others that it needs."""
    ran_with = next((entry.ran_with for entry in shard.entries if test in entry.tests), ())
    if test.trial.scope == "test":
        name = _COPY_NUMBER.sub("", test.id)
        # An id that is shortened, cleaned or unescaped would select nothing, so fall back to its function.
        patterns = [name if _is_printable(name) and "\\*" not in name else function_of(name)]
    else:
        patterns = [path_of(test.id)] if test.trial.scope == "file" else list(ran_with)
    if not (all(map(_is_printable, patterns)) and 0 < sum(map(len, patterns)) <= _MAX_PATTERN_CHARACTERS):
        patterns = ["*"]
    tests = [word for pattern in patterns for word in ("--test", pattern)]
    # Naming the shard puts the entries into one job.
    where = shard.stage if test.trial.scope == "test" or len(ran_with) == 1 else shard.name
    # A plain `--test` run imports the whole entry, unlike `--once`, and such an import may be the cause.
    if test.trial.scope == "job" and "--test" in view.notes.partial_flags and not view.ran_once:
        return [where, *tests, "--disable-reuse-test"]
    return [where, *tests, "--once"]


def _is_printable(pattern: str) -> bool:
    return pattern == one_line(pattern, limit=MAX_ID)
