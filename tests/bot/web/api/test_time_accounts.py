"""Where GPU time went."""

from dataclasses import replace
from typing import get_args

import pytest

from bot.store.models.time_accounts import AccountKind
from tests.bot.project import edit
from tests.bot.web.pages.fixtures import connect


@pytest.mark.parametrize("days", [1, 2])
@pytest.mark.parametrize("kind", get_args(AccountKind))
def test_each_total_is_the_sum_of_its_jobs_and_the_largest_comes_first(api, kind, days):
    totals = api(f"/gpu-time/{kind}", days=days)["items"]
    assert totals or days == 1
    for total in totals:
        detail = api(f"/gpu-time/{kind}/{total['id']}", days=days)
        shares = detail["jobs"]["items"]
        assert detail["total"] == total
        assert total["seconds"] == pytest.approx(sum(share["seconds"] for share in shares))
        assert total["count"] == sum(share["count"] for share in shares) > 0
    ranks = [{"file": t["count"], "wait": t["seconds"] / t["count"]}.get(kind, t["seconds"]) for t in totals]
    assert ranks == sorted(ranks, reverse=True)


def test_a_period_holds_only_the_jobs_that_ended_in_it(repo, bot, live, executor):
    executor.hold("H100-Triton")
    for number, (days, seconds) in enumerate([(0, 1_000), (10, 100), (10, 10)]):
        bot.clock.advance(days=days)
        repo.open_pull_request(edit("core", number)).comment("/bot run --stage-list H100-Triton")
        executor.end("H100-Triton-1", seconds=seconds)
        bot.settle()
    client = connect(replace(live, now=bot.clock()).app())

    def totals(kind, days):
        items = client.get(f"/api/v1/gpu-time/{kind}?days={days}").json()["items"]
        return [
            (item["change"]["name"] if item["change"] else item["name"], item["seconds"]) for item in items
        ]

    assert [totals("stage", days) for days in (10, 11, 21)] == [
        [("H100-Triton", s)] for s in (10, 110, 1_110)
    ]
    assert totals("change", 11) == [("2", 100), ("3", 10)]
