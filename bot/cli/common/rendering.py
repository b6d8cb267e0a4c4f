"""Prints the bot's Markdown: rendered on a terminal, and as it is to a pipe or a file."""

from collections.abc import Iterator
from typing import TextIO

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipelines.worker.printable import printable

STATE_COLOURS = {
    **dict.fromkeys(("passed", "reused", "success"), "green"),
    **dict.fromkeys(("failed", "error", "failure"), "red"),
    **dict.fromkeys(("flaky", "aborted", "pending", "incomplete"), "yellow"),
    "running": "cyan",
}
# Only what `bot.replies.markup` writes. Anything else, such as HTML, stays text.
_RULES = ["backticks", "emphasis", "fence", "link", "list", "newline", "table"]
_VERDICT = r"(?<=completed with state )[A-Z]+"


def print_markdown(text: str, file: TextIO) -> None:
    if not file.isatty():
        print(text, file=file)
        return
    console = Console(file=file)
    tree = SyntaxTreeNode(MarkdownIt("zero").enable(_RULES).parse(printable(text)))
    for number, node in enumerate(tree.children):
        # A code block belongs to the sentence above it.
        if number and node.type != "fence":
            console.print()
        if node.type == "fence":
            # The terminal wraps these lines itself, so that a command can be copied in one piece.
            console.print(_code_block(node.content), soft_wrap=True)
        elif node.type == "table":
            console.print(_table(node))
        elif node.type.endswith("_list"):
            console.print(_list(node))
        else:
            console.print(_inline(node))


def _inline(node: SyntaxTreeNode) -> Text:
    """Return a node's text with its styles. A `Text` is never read as rich's own markup."""
    if node.type == "code_inline":
        return Text(node.content, "cyan")
    if node.type in ("softbreak", "hardbreak"):
        return Text("\n")
    if not node.children:
        text = Text(node.content)
        text.highlight_regex(_VERDICT, lambda state: f"bold {STATE_COLOURS.get(state.lower(), '')}")
        return text
    text = Text().join(map(_inline, node.children))
    if node.type == "strong":
        text.stylize(f"bold {STATE_COLOURS.get(text.plain, '')}")
    elif node.type == "em":
        # Replies use no italics, so these marks are part of a name.
        text = Text.assemble(node.markup, text, node.markup)
    elif node.type == "link":
        text.append(f" ({node.attrs['href']})")
    return text


def _code_block(content: str) -> Text:
    text = Text(content.removesuffix("\n"))
    text.highlight_regex(r"(?m)^stagebot .*|(?<=\s)\S+:\d+(?= in \S)", "bold")
    text.highlight_regex(r"(?m)^E .*", "red")
    return text


def _table(node: SyntaxTreeNode) -> Table:
    header, *rows = ([_inline(cell) for cell in row.children] for row in _descendants(node, "tr"))
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        for cell in row:
            cell.stylize(STATE_COLOURS.get(cell.plain, ""))
        table.add_row(*row)
    return table


def _list(node: SyntaxTreeNode) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for item in node.children:
        grid.add_row(Text(item.info + item.markup), _inline(item))
    return grid


def _descendants(node: SyntaxTreeNode, kind: str) -> Iterator[SyntaxTreeNode]:
    return (child for child in node.walk() if child.type == kind)
