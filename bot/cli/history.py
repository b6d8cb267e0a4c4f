"""`stagebot history`: lists the stored runs of a test."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence

from bot.cli.command_table import SUMMARIES
from bot.cli.common.from_settings import open_store_context
from bot.cli.common.output import print_json
from bot.cli.common.rendering import print_markdown
from bot.cli.common.stored_runs import current_repositories
from bot.redaction import displayable_copy, redactor_for
from bot.replies.markup import code, count, short, table
from bot.store.database import Session
from bot.store.run_lookup import PastRun, past_runs
from bot.store.test_names import find_tests
from pipelines.errors import InputError
from pipelines.worker.protocol.matching import holds, normal_id

_MAX_TESTS = 500
_MAX_WORDS = 20
_MAX_RUNS = 10_000


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="stagebot history", description=SUMMARIES["history"])
    parser.add_argument("test", nargs="+", metavar="TEST", help="a test's id, or words from it")
    parser.add_argument(
        "--limit", type=int, default=20, metavar="N", help="runs to show (default: %(default)s)"
    )
    parser.add_argument("--repository", type=str.lower, metavar="OWNER/NAME", help="default: the checkout's")
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    options = parser.parse_args(arguments)
    query = normal_id(" ".join(options.test).strip())
    if query == ".":
        parser.error("give a test's id, or a part of it")
    if not 1 <= options.limit <= _MAX_RUNS:
        parser.error(f"--limit takes a number from 1 to {_MAX_RUNS:,}")

    context = open_store_context()
    runs: list[PastRun] = []
    with context.database.read() as session:
        for repository in [options.repository] if options.repository else current_repositories(session):
            runs += past_runs(session, repository, _tests(session, repository, query), limit=options.limit)
    if not runs:
        raise InputError(f"no test that has run matches {query!r}")
    runs = sorted(runs, key=lambda run: run.time, reverse=True)[: options.limit]
    redactor = redactor_for(context.settings.secrets)
    if options.json:
        rows = [run._asdict() | {"time": run.time.isoformat(timespec="seconds")} for run in runs]
        print_json(displayable_copy(redactor, rows))
    else:
        print_markdown(redactor.text(_report(runs)), sys.stdout)
    return 0


def _tests(session: Session, repository: str, query: str) -> list[str]:
    """Return the test with this id or those in it, or else the tests whose ids have all its words."""
    words = query.split()[:_MAX_WORDS]
    found = [one.test for one in find_tests(session, words, repository=repository, limit=_MAX_TESTS + 1)]
    folder, slash, rest = query.partition("/")
    if not found and slash and rest and "::" not in folder and query.count("/") <= _MAX_WORDS:
        # An id pasted from pytest starts with the tests root, which stored ids leave out.
        return _tests(session, repository, rest)
    if len(found) > _MAX_TESTS:
        raise InputError(f"over {_MAX_TESTS} tests match {query!r}; give more of the id")
    return [test for test in found if holds(query, test)] or found


def _report(runs: Sequence[PastRun]) -> str:
    columns: dict[str, list[str]] = {
        "Test": [code(run.test) for run in runs],
        "Repository": [code(run.repository) for run in runs],
        "When (UTC)": [f"{run.time:%Y-%m-%d %H:%M}" for run in runs],
        "Pipeline": [str(run.pipeline) for run in runs],
        "Change": [code(run.change, limit=40) for run in runs],
        "Commit": [short(run.commit) for run in runs],
        "Platform": [code(run.platform) for run in runs],
        "Outcome": [run.outcome for run in runs],
        "Seconds": [f"{run.seconds:.1f}" for run in runs],
        "Message": [run.message and code(run.message, limit=100) for run in runs],
    }
    tests = set(columns["Test"])
    for title in ("Test", "Repository"):
        if len(set(columns[title])) == 1:
            del columns[title]
    outcomes = Counter(run.outcome for run in runs)
    tally = ", ".join(f"{number:,} {outcome}" for outcome, number in sorted(outcomes.items()))
    subject = tests.pop() if len(tests) == 1 else count(len(tests), "test")
    rows = zip(*columns.values(), strict=True)
    return f"{subject}: {tally} in the last {count(len(runs), 'run')}.\n\n{table(list(columns), rows)}"
