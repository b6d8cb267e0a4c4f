"""Finds the command in a comment, which is read as the Markdown that GitHub shows."""

import re
from collections import Counter
from collections.abc import Sequence
from html.parser import HTMLParser
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.token import Token

from bot.commands.definitions import DEFINITIONS
from bot.commands.emails import start_of_original
from bot.commands.mistakes import MAX_COMMENT, Mistake, MistakeKind
from bot.commands.words import Word, split_words

_QUOTING_TAGS = {"blockquote", "q", "pre", "code", "kbd", "samp", "tt", "s", "del", "script", "style"}

_BLANKS = re.compile("[^\\S\n]")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff\ue000]")
# The group holds what may stand before a command that was meant: a bullet, emphasis or a mention.
# What is joined to `/bot`, as in `/bot: run` or `/botrun`, is read as the command's first word.
_COMMAND = re.compile(
    r" *((?:[-*+#_] *|\[[ x]\] +|\d{1,9}[.)] +|@[\w-]+[,:]? +){0,6})/bot"
    rf"(?= |$|(?:[*_:,-]{{1,2}} *)?(?:{'|'.join(DEFINITIONS)})(?: |$))",
    re.IGNORECASE,
)
_OVERRIDE = re.compile(r" *(skip|reuse-pipeline)", re.IGNORECASE)
_CODE_INDENT = re.compile(r" {4}| *\t")
# Meant to close a fence, but joined to the last line of the code, or typed as apostrophes.
_MISPLACED_FENCE_END = re.compile(r"(?:[^`\s] *```|^''') *$", re.MULTILINE)
# The parser gives no positions within a paragraph, so each `/bot` is tagged with the index of its line.
_TAG = re.compile("\ue000([0-9]{1,6})\ue000")


def _markdown() -> MarkdownIt:
    """Make a new parser. A shared one builds its rules on first use, while another thread reads them."""
    return MarkdownIt("commonmark").enable("strikethrough")


def find_command(comment: str) -> list[Word] | None:
    """Give the words after `/bot`, or None when the comment holds no command.

    A command begins a line of ordinary text. One that was put in code, a quote or an HTML comment is only
    being talked about. One that may have got there by accident is a `Mistake`, so that its author is told.
    """
    if "/bot" not in comment.lower():
        return None
    if len(comment) > MAX_COMMENT:
        raise Mistake("too_long")
    source = re.split(r"\r\n?|\n", _INVISIBLE.sub("", comment))
    lines = [_BLANKS.sub(" ", line) for line in source]
    commands = {index: found for index, line in enumerate(lines) if (found := _COMMAND.match(line))}
    if not commands:
        return None
    for index, found in commands.items():
        source[index] = f"{source[index][: found.end()]}\ue000{index}\ue000{source[index][found.end() :]}"
    tokens = _markdown().parse("\n".join(source))
    original = start_of_original(_without_fences(lines, tokens))

    doubts = _quoted_by_accident(tokens)
    meant = _in_ordinary_text(tokens)
    first = min(commands)
    overrides = {index for index, found in commands.items() if _OVERRIDE.match(lines[index], found.end())}
    # Blanks before a comment's first word are a slip. An override is too weighty to be obeyed on that guess.
    opens_comment = not "".join(lines[:first]).strip()
    if opens_comment and first not in overrides:
        meant.add(first)
    for index in meant & commands.keys():
        if index >= original:
            doubts[index] = "in_email"
        elif commands[index][1]:
            doubts[index] = "not_at_line_start"
        elif index in overrides and _CODE_INDENT.match(source[index]):
            # Right under a line of text it shows as text, but its author may have meant it as an example.
            doubts[index] = "indented"
        else:
            doubts.pop(index, None)

    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    starts = [offsets[i] + found.end() for i, found in commands.items() if i in meant and i not in doubts]
    if doubts and not starts:
        raise Mistake(doubts[min(doubts)])
    return _only_command("\n".join(lines[:original]), starts)


def _only_command(text: str, starts: Sequence[int]) -> list[Word] | None:
    found, end = None, 0
    for start in starts:
        # One that starts before `end` is part of a quoted value that spans lines.
        if start >= end:
            words, end = split_words(text, start)
            if found is not None and words != found:
                raise Mistake("several_commands")
            found = words
    return found


def _without_fences(lines: Sequence[str], tokens: Sequence[Token]) -> list[str]:
    """Blank the fenced code, where a pasted log or patch can look like an email."""
    fenced = {index for token in tokens if token.type == "fence" and token.map for index in range(*token.map)}
    return ["" if index in fenced else line for index, line in enumerate(lines)]


def _tagged(text: str) -> list[int]:
    return [int(index) for index in _TAG.findall(text)]


def _quoted_by_accident(tokens: Sequence[Token]) -> dict[int, MistakeKind]:
    """Give the lines that Markdown takes as code or a quote although their author may not have meant it."""
    doubts: dict[int, MistakeKind] = {}
    quote_depth = 0
    for token in tokens:
        if token.tag == "blockquote":
            quote_depth += token.nesting
        elif token.type == "code_block":
            doubts |= dict.fromkeys(_tagged(token.content), "indented")
        elif (
            token.type == "fence" and (end := _MISPLACED_FENCE_END.search(token.content)) and not quote_depth
        ):
            doubts |= dict.fromkeys(_tagged(token.content[end.end() :]), "in_open_fence")
        elif quote_depth:
            # A tagged line has no `>` of its own, so it only continues the quote's paragraph.
            doubts |= dict.fromkeys(_tagged(token.content), "under_quote")
        else:
            for span in token.children or ():
                if span.type == "code_inline" and not span.content.strip().lower().startswith("/bot"):
                    doubts |= dict.fromkeys(_tagged(span.content), "between_backticks")
    return doubts


def _in_ordinary_text(tokens: Sequence[Token]) -> set[int]:
    """Give the tagged lines that show as ordinary text. A comment may quote with HTML of its own."""
    reader = _OrdinaryText()
    # Browsers take `<![` for the start of a comment, where Python's parser raises an error.
    markdown = _markdown()
    reader.feed(markdown.renderer.render(tokens, markdown.options, {}).replace("<![", "<!") + "<p>")
    return reader.lines


class _OrdinaryText(HTMLParser):
    def __init__(self) -> None:
        super().__init__(convert_charrefs=False)
        self.lines: set[int] = set()
        self._open = Counter[str]()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _QUOTING_TAGS:
            self._open[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if self._open[tag]:
            self._open[tag] -= 1

    def handle_data(self, data: str) -> None:
        if not self._open.total():
            self.lines.update(_tagged(data))
