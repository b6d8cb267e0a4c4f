"""The stage tables that the executor is asked about, and what to say of its answers."""

from collections import defaultdict
from collections.abc import Callable

from bot.cli.common.repository import working_tree
from bot.cli.doctor import interpreters
from bot.cli.doctor.findings import Findings, error, ok, warning
from bot.replies.markup import count
from pipelines.catalog.load import STAGE_TABLE, load_lists, load_table, load_waivers
from pipelines.catalog.model import Stage, StageTable
from pipelines.errors import InputError

# By the repository's name, or the checkout's path.
Tables = dict[str, StageTable]

CHECK_FIX = "Run `stagebot check` in a checkout, and correct what it names."
_MAX_NAMED = 3


def check_checkout(tables: Tables, *, runs_here: bool) -> Findings:
    """Add the table of the checkout that we stand in, and see that its lists and interpreters would do."""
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
        yield from interpreters.check(files.root, table)


def check_support(
    tables: Tables, obstacle: Callable[[Stage], str | None], *, fix: str, serves: bool
) -> Findings:
    """Say which stages cannot run. That is usual in a terminal, and a fault where the executor `serves`."""
    for name, table in tables.items():
        left_out: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for stage in table.stages:
            if reason := obstacle(stage):
                left_out[reason, stage.platform.optional or stage.on_demand].append(stage.name)
        hosted = len(table.stages) - sum(map(len, left_out.values()))
        if hosted:
            yield ok(f"{name}: {hosted} of {count(len(table.stages), 'stage')} can run")
        for (reason, only_when_asked), stages in left_out.items():
            more = f" and {len(stages) - _MAX_NAMED} more" if len(stages) > _MAX_NAMED else ""
            message = f"{name}: {', '.join(stages[:_MAX_NAMED])}{more} cannot run: {reason}"
            if only_when_asked or (hosted and not serves):
                yield ok(message)
            else:
                yield warning(message, f"{fix} A stage that cannot run keeps the gate pending.")
