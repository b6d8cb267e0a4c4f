"""The troubleshooting page is keyed by words that the bot really prints."""

import ast
import re

from tests.docs.pages import DOCS, ROOT

PLACEHOLDER = re.compile(r"\b(?:N|FILE|ENTRY|NAME)\b")


def string_literals(*folders):
    """Return every string in the source. An f-string is split at its fields."""
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_text())))
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def test_every_quoted_message_is_in_the_source():
    folders = ("bot/replies", "bot/service/plan", "pipelines/executors/local", "pipelines/worker/sandbox")
    source = "\n".join(string_literals(*folders))
    cells = re.findall(r"^\| (`.*?) \|", (DOCS / "guides/troubleshooting.md").read_text(), re.M)
    messages = [message for cell in cells for message in re.findall("`(.+?)`", cell)]

    assert messages
    assert [m for m in messages if not all(part.strip() in source for part in PLACEHOLDER.split(m))] == []
