"""The search for tests, over all repositories."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from bot.redaction import displayable
from bot.store.models import Change, Flake, Result, TestName, TestRun
from bot.store.test_names import FoundTest, find_tests
from bot.web.api.past_runs import PastRun, past_run
from bot.web.common.context import NotFound, WebContext
from bot.web.common.paging import BIG_NUMBER_KEY, Page, PageRequest


@dataclass(frozen=True, kw_only=True)
class TestMatch:
    """A test that has run, with its last run, and how often it has flaked on any SM."""

    __test__ = False

    repository: str
    test: str
    flakes: int
    last_run: PastRun


def search_tests(session: Session, context: WebContext, paging: PageRequest, text: str) -> Page[TestMatch]:
    # `*` is what `--test` patterns have between their parts.
    words = text.replace("*", " ").casefold().split()
    if not words:
        return Page([], None)
    found = list(islice(_matches(session, context, paging, words), paging.rows))
    rows = _last_runs(session, found)
    flaked = select(Flake.repository, Flake.test, func.sum(Flake.count)).group_by(
        Flake.repository, Flake.test
    )
    flaked = flaked.where(
        Flake.repository.in_({one.repository for one in found}), Flake.test.in_({one.test for one in found})
    )
    flakes = {FoundTest(test, repository): count for repository, test, count in session.execute(flaked)}
    return paging.page(
        found,
        # The key is a run of the test, and not its id, which may hold a secret.
        key=lambda one: (rows[one][0].id,),
        item=lambda one: TestMatch(
            repository=one.repository, test=one.test, flakes=flakes.get(one, 0), last_run=past_run(*rows[one])
        ),
    )


def _matches(
    session: Session, context: WebContext, paging: PageRequest, words: list[str]
) -> Iterator[FoundTest]:
    after = None
    if key := paging.key(BIG_NUMBER_KEY):
        if (run := session.get(TestRun, key[0])) is None:
            raise NotFound
        after = FoundTest(run.test, run.repository)
    while batch := find_tests(session, words, after=after, limit=paging.rows):
        for one in batch:
            # Only what is shown may match. Otherwise a search could spell out a secret in a test's id.
            shown = displayable(context.redactor, one.test).casefold()
            if all(word in shown for word in words):
                yield one
        if len(batch) < paging.rows:
            return
        after = batch[-1]


def _last_runs(session: Session, tests: list[FoundTest]) -> dict[FoundTest, tuple[TestRun, Result, Change]]:
    newest = select(func.max(TestRun.id)).filter_by(repository=TestName.repository, test=TestName.test)
    names = (
        TestName.repository.in_({one.repository for one in tests}),
        TestName.test.in_({one.test for one in tests}),
    )
    ids = session.scalars(select(newest.scalar_subquery()).select_from(TestName).where(*names)).all()
    query = (
        select(TestRun, Result, Change).join_from(TestRun, Result).join(Change, Result.change_id == Change.id)
    )
    rows = session.execute(query.where(TestRun.id.in_(ids)))
    return {FoundTest(run.test, run.repository): (run, result, change) for run, result, change in rows}
