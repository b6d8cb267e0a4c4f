"""The reference pages say what the code says."""

import re
from pathlib import Path

from bot.commands.definitions import DEFINITIONS
from bot.settings import Settings

ROOT = Path(__file__).parents[1]


def test_every_setting_is_documented_in_its_own_words_and_no_other():
    rows = re.findall(r"^\| `STAGEBOT_(\w+)` \|.*\| (.+) \|$", (ROOT / "docs/settings.md").read_text(), re.M)
    assert dict(rows) == {name.upper(): field.description for name, field in Settings.model_fields.items()}


def test_every_command_and_flag_is_documented():
    page = (ROOT / "docs/commands.md").read_text()
    flags = [flag for definition in DEFINITIONS.values() for flag in definition.flags]
    expected = [*(definition.help for definition in DEFINITIONS.values()), *(flag.name for flag in flags)]
    assert [text for text in expected if text not in page] == []


def test_links_between_pages_lead_somewhere_and_the_readme_lists_every_page():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *pages]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert [page.name for page in pages if f"docs/{page.name}" not in (ROOT / "README.md").read_text()] == []
