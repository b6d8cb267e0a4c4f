"""A release's stage tables, lists and waiver files mean today what they meant then."""

import json

import pytest

from tests.released.archive import DATA
from tests.released.comparing import RELEASES, losses
from tests.released.installation import Installation, git, write_files

pytestmark = pytest.mark.parametrize("release", RELEASES)


def recorded(release, name):
    return json.loads((DATA / release / "lists" / f"{name}.json").read_text())


@pytest.mark.parametrize("written", ["by_hand", "by_init"])
def test_check_map_and_waivers_give_the_same_answers(release, written, tmp_path):
    shown = recorded(release, f"{written}/shown")
    stagebot = Installation(tmp_path)
    write_files(stagebot.checkout, recorded(release, f"{written}/files"))
    git(stagebot.checkout, "init", "--quiet")

    answers = {line: stagebot.json(line.removeprefix("stagebot ")) for line in shown}
    # Files that no rule names no longer rerun every test, so `check` has no note about them.
    shown["stagebot check"] = [
        one for one in shown["stagebot check"] if "no rule narrows" not in one["message"]
    ]

    assert losses(shown, answers) == []
