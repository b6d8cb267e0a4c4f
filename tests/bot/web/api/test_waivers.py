"""The waivers page lists what `stagebot waivers` lists."""

import json

import pytest
from sqlalchemy import Text, select, type_coerce, update

from bot.cli.waivers import command
from bot.store.database import Database
from bot.store.models import WaiverRecord
from tests.bot.cli.checkout import Checkout
from tests.bot.project import FILES, STAGES, TABLE, WAIVERS, edit
from tests.bot.service_harness import REPOSITORY, Clock
from tests.bot.web.pages.fixtures import connect
from tests.bot.web.pages.scene import Scene

LINES = """\
test_core.py::test_it XFAIL (in no model)
full:sm90/test_llama.py SKIP (one SM)
full:sm100-sm121/test_moe.py SKIP (SMs that no stage has, too)
full:H100/test_kernel.py xfail (a GPU) expires=2020-01-01
full:DGX_H100-2_GPUs-PyTorch/test_parallel.py SKIP (a stage)
full:Nightly/test_long.py SKIP (a stage whose name has no GPU)
full:RTX5090/test_moe.py SKIP (a GPU that no stage has)
full:CPU/test_core.py UNSTABLE (no GPU)
full:sm90/test_llama.py XFAIL (the same tests again)
"""
NIGHTLY = STAGES.replace(
    "models:", "  - {name: Nightly, platform: h100, list: l0_h100, post_merge: true}\nmodels:"
)
WITH_MODELS = FILES | {TABLE: NIGHTLY, WAIVERS: LINES}
WITHOUT_MODELS = WITH_MODELS | {TABLE: NIGHTLY.replace('models:\n  llama: ["*llama*"]\n', "")}
SMS = (80, 90, 100, 103, 120)


def on_the_page(client, **filters):
    return [
        waiver["line"] for waiver in client.get("/api/v1/waivers", params=filters).json()["waivers"]["items"]
    ]


def in_the_terminal(checkout, capsys):
    lines = {}
    for sm in SMS:
        assert command.main(["--repo-root", str(checkout.path), "--sm", str(sm), "--json"]) == 0
        lines[sm] = [waiver["line"] for waiver in json.loads(capsys.readouterr().out)]
    return lines


@pytest.mark.parametrize("files", [WITH_MODELS, WITHOUT_MODELS], ids=["models", "no models"])
def test_an_sm_has_the_same_waivers_as_in_the_terminal(github, bot, live, tmp_path, capsys, files):
    bot.configure(post_merge_branches="main")
    github.create_repository(REPOSITORY, files).push("main", edit("core"))
    client = connect(live.app())
    expected = in_the_terminal(Checkout(tmp_path, files), capsys)

    assert {sm: on_the_page(client, sm=sm) for sm in SMS} == expected
    assert (expected[90], expected[120]) == ([1, 2, 4, 5, 6, 9], [1, 3, 7])
    assert on_the_page(client, sm=0) == [1, 8]
    assert on_the_page(client, sm="") == list(range(1, 10))
    assert (on_the_page(client, overdue=True), on_the_page(client, overdue=True, sm=100)) == ([4], [])

    # An older release stored no SMs.
    with live.database.write() as session:
        for key, text in session.execute(
            select(WaiverRecord.id, type_coerce(WaiverRecord.facts, Text))
        ).all():
            old = json.dumps({name: value for name, value in json.loads(text).items() if name != "scope_sms"})
            session.execute(update(WaiverRecord).filter_by(id=key).values(facts=type_coerce(old, Text)))
    assert {sm: on_the_page(client, sm=sm) for sm in SMS} == expected


@pytest.mark.slow
def test_a_checkouts_waivers_are_shown_after_a_local_run(tmp_path, capsys, monkeypatch):
    checkout = Checkout(tmp_path, WITHOUT_MODELS)
    monkeypatch.setenv("STAGEBOT_HOME", str(checkout.home))
    checkout.branch("topic", {})
    checkout.write({WAIVERS: LINES + "full:sm80/test_wide.py SKIP (not committed)\n"})
    checkout.stagebot("run", "--stage-list", "CPU-Build")

    database = Database(f"sqlite:///{checkout.home / 'stagebot.db'}")
    client = connect(Scene(database, None, checkout.home, Clock()()).app())
    assert {sm: on_the_page(client, sm=sm) for sm in SMS} == in_the_terminal(checkout, capsys)
    assert on_the_page(client, sm=80) == [1, 10]
    assert "old" not in checkout.stagebot("waivers").stdout
    database.close()
