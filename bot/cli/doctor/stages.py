"""Checks the checkout's stage table and interpreters, and reports which stages an executor can run."""

import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from bot.cli.common.interpreters import interpreter_problem
from bot.cli.common.working_tree import working_tree
from bot.cli.doctor.check_result import CheckResults, error, ok, unverified, warning
from bot.replies.markup import count
from pipelines.catalog.load import STAGE_TABLE, load_lists, load_table, load_waivers
from pipelines.catalog.model import Stage, StageTable
from pipelines.errors import InputError

# Stage tables by repository name, or by the checkout's path.
Tables = dict[str, StageTable]

CHECK_FIX = "Run `stagebot check` in a checkout, and correct what it names."
_MAX_NAMED = 3


def check_checkout(tables: Tables, *, runs_here: bool) -> CheckResults:
    """Check the current checkout's table, lists, waivers and interpreters. Add its table to `tables`."""
    files = working_tree(None)
    try:
        table = load_table(files)
    except InputError as problem:
        yield error(str(problem), CHECK_FIX)
        return
    if table is None:
        yield ok(f"there is no {STAGE_TABLE} here; in a repository, `stagebot init` writes one")
        return
    tables[str(files.root)] = table
    yield ok(f"{files.root / STAGE_TABLE} has {count(len(table.stages), 'stage')}")
    faults = [
        found for found in (*load_lists(files)[1], *load_waivers(files)[1]) if found.severity == "error"
    ]
    for fault in faults[:_MAX_NAMED]:
        yield error(str(fault), CHECK_FIX)
    if runs_here:
        yield from _check_interpreters(files.root, table)


def _check_interpreters(root: Path, table: StageTable) -> CheckResults:
    listed = [stage for stage in table.stages if stage.list]
    for python in dict.fromkeys(stage.python for stage in listed):
        name = python or sys.executable
        if not (problem := interpreter_problem(root / name)):
            yield ok(f"{name} can run pytest")
        elif all(stage.setup for stage in listed if stage.python == python):
            yield unverified(f"that the set-up lets {name} run pytest", "`stagebot run` will show it.")
        else:
            yield error(f"{name} {problem}", f"Or set another `python` in {STAGE_TABLE}.")


def check_support(
    tables: Tables, obstacle: Callable[[Stage], str | None], *, fix: str, for_service: bool
) -> CheckResults:
    """Report which stages cannot run. That is normal in a terminal, but a warning for the service."""
    for name, table in tables.items():
        left_out: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for stage in table.stages:
            if reason := obstacle(stage):
                left_out[reason, stage.platform.optional or stage.on_demand].append(stage.name)
        runnable = len(table.stages) - sum(map(len, left_out.values()))
        if runnable:
            yield ok(f"{name}: {runnable} of {count(len(table.stages), 'stage')} can run")
        for (reason, only_when_asked), stages in left_out.items():
            more = f" and {len(stages) - _MAX_NAMED} more" if len(stages) > _MAX_NAMED else ""
            message = f"{name}: {', '.join(stages[:_MAX_NAMED])}{more} cannot run: {reason}"
            if only_when_asked or (runnable and not for_service):
                yield ok(message)
            else:
                yield warning(message, f"{fix} A stage that cannot run keeps the gate pending.")
