"""Prints the bot's Markdown: rendered on a terminal, and as it is to a pipe or a file."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress
from typing import TextIO

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.console import Console, Group
from rich.padding import Padding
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
# More columns than this would have only a few letters each in a narrow terminal.
_MAX_WRAPPED_COLUMNS = 4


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
            console.print(_table(node, console.width))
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


def _table(node: SyntaxTreeNode, width: int) -> Table | Group:
    header, *rows = ([_inline(cell) for cell in row.children] for row in _descendants(node, "tr"))
    for cell in chain(*rows):
        cell.stylize(STATE_COLOURS.get(cell.plain, ""))
    needed = sum(max(cell.cell_len for cell in column) + 2 for column in zip(header, *rows, strict=True)) - 2
    if needed > width and len(header) > _MAX_WRAPPED_COLUMNS:
        return Group(*(_record(header, row) for row in rows))
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _record(header: Sequence[Text], row: Sequence[Text]) -> Group:
    """Show a row without columns: its first cell on a line, and the others indented below it."""
    first, *rest = (
        Text.assemble((f"{title}: ", "dim"), cell) for title, cell in zip(header, row, strict=True)
    )
    return Group(first, Padding.indent(Text("  ").join(compress(rest, row[1:])), 2))


def _list(node: SyntaxTreeNode) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for item in node.children:
        grid.add_row(Text(item.info + item.markup), _inline(item))
    return grid


def _descendants(node: SyntaxTreeNode, kind: str) -> Iterator[SyntaxTreeNode]:
    return (child for child in node.walk() if child.type == kind)
