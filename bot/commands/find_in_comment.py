"""Finds the `/bot` line in a comment. It parses Markdown as GitHub does, to skip quotes and code."""

import re
from collections import Counter
from collections.abc import Sequence
from html.parser import HTMLParser
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.token import Token

from bot.commands.commands_and_flags import DEFINITIONS
from bot.commands.errors import MAX_COMMENT, CommandError, CommandErrorKind
from bot.commands.quoted_email import start_of_quoted_email
from bot.commands.split_words import Word, split_words

_QUOTING_TAGS = {"blockquote", "q", "pre", "code", "kbd", "samp", "tt", "s", "del", "script", "style"}

_BLANKS = re.compile("[^\\S\n]")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff\ue000]")
# Group 1 is a bullet, emphasis or mention before `/bot`. Such a line gets an error instead of silence.
# Text joined to `/bot`, as in `/bot: run` or `/botrun`, is read as the command's first word.
_COMMAND = re.compile(
    r" *((?:[-*+#_] *|\[[ x]\] +|\d{1,9}[.)] +|@[\w-]+[,:]? +){0,6})/bot"
    rf"(?= |$|(?:[*_:,-]{{1,2}} *)?(?:{'|'.join(DEFINITIONS)})(?: |$))",
    re.IGNORECASE,
)
_OVERRIDE = re.compile(r" *(skip|reuse-pipeline)", re.IGNORECASE)
_CODE_INDENT = re.compile(r" {4}| *\t")
# A closing fence that Markdown does not accept: it shares a line with code, or is typed as apostrophes.
_MISPLACED_FENCE_END = re.compile(r"(?:[^`\s] *```|^''') *$", re.MULTILINE)
# The parser gives no positions within a paragraph, so each `/bot` is tagged with the index of its line.
_TAG = re.compile("\ue000([0-9]{1,6})\ue000")


def _markdown() -> MarkdownIt:
    """Return a new parser. Sharing one between threads is unsafe, since it builds its rules on first use."""
    return MarkdownIt("commonmark").enable("strikethrough")


def find_command(comment: str) -> list[Word] | None:
    """Return the words after `/bot`, or None if the comment has no command.

    A command must begin a line of ordinary text. One inside code, a quote or an HTML comment is ignored.
    If it may have ended up there by accident, raise `CommandError`, so that its author gets a reply.
    """
    if "/bot" not in comment.lower():
        return None
    if len(comment) > MAX_COMMENT:
        raise CommandError("too_long")
    source = re.split(r"\r\n?|\n", _INVISIBLE.sub("", comment))
    lines = [_BLANKS.sub(" ", line) for line in source]
    commands = {index: found for index, line in enumerate(lines) if (found := _COMMAND.match(line))}
    if not commands:
        return None
    for index, found in commands.items():
        source[index] = f"{source[index][: found.end()]}\ue000{index}\ue000{source[index][found.end() :]}"
    tokens = _markdown().parse("\n".join(source))
    email_start = start_of_quoted_email(_without_fences(lines, tokens))

    errors = _quoted_by_accident(tokens)
    intended = _in_ordinary_text(tokens)
    first = min(commands)
    overrides = {index for index, found in commands.items() if _OVERRIDE.match(lines[index], found.end())}
    # Assume that indentation at the very start of a comment is a typo, unless the command overrides the gate.
    opens_comment = not "".join(lines[:first]).strip()
    if opens_comment and first not in overrides:
        intended.add(first)
    for index in intended & commands.keys():
        if index >= email_start:
            errors[index] = "in_email"
        elif commands[index][1]:
            errors[index] = "not_at_line_start"
        elif index in overrides and _CODE_INDENT.match(source[index]):
            # Directly under a paragraph it renders as text, but the indent suggests that it is an example.
            errors[index] = "indented"
        else:
            errors.pop(index, None)

    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    starts = [offsets[i] + found.end() for i, found in commands.items() if i in intended and i not in errors]
    if errors and not starts:
        raise CommandError(errors[min(errors)])
    return _only_command("\n".join(lines[:email_start]), starts)


def _only_command(text: str, starts: Sequence[int]) -> list[Word] | None:
    """Return the words of the command at `starts`. Repeats are allowed, but different commands are not."""
    found, end = None, 0
    for start in starts:
        # A `/bot` before `end` is inside the previous command's multi-line quoted value.
        if start >= end:
            words, end = split_words(text, start)
            if found is not None and words != found:
                raise CommandError("several_commands")
            found = words
    return found


def _without_fences(lines: Sequence[str], tokens: Sequence[Token]) -> list[str]:
    """Blank out fenced code, since a pasted log or patch can look like a quoted email."""
    fenced = {index for token in tokens if token.type == "fence" and token.map for index in range(*token.map)}
    return ["" if index in fenced else line for index, line in enumerate(lines)]


def _tagged_lines(text: str) -> list[int]:
    return [int(index) for index in _TAG.findall(text)]


def _quoted_by_accident(tokens: Sequence[Token]) -> dict[int, CommandErrorKind]:
    """Return, by line index, the commands that Markdown renders as code or a quote, perhaps by accident."""
    errors: dict[int, CommandErrorKind] = {}
    quote_depth = 0
    for token in tokens:
        if token.tag == "blockquote":
            quote_depth += token.nesting
        elif token.type == "code_block":
            errors |= dict.fromkeys(_tagged_lines(token.content), "indented")
        elif (
            token.type == "fence" and (end := _MISPLACED_FENCE_END.search(token.content)) and not quote_depth
        ):
            errors |= dict.fromkeys(_tagged_lines(token.content[end.end() :]), "in_open_fence")
        elif quote_depth:
            # Tagged lines never start with `>`, so this one is quoted only because it follows a quoted line.
            errors |= dict.fromkeys(_tagged_lines(token.content), "under_quote")
        else:
            for span in token.children or ():
                if span.type == "code_inline" and not span.content.strip().lower().startswith("/bot"):
                    errors |= dict.fromkeys(_tagged_lines(span.content), "between_backticks")
    return errors


def _in_ordinary_text(tokens: Sequence[Token]) -> set[int]:
    """Return the tagged lines that render as ordinary text. It reads the HTML, as comments can hold tags."""
    reader = _OrdinaryText()
    # Browsers read `<![` as the start of an HTML comment, but Python's parser raises an error on it.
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
            self.lines.update(_tagged_lines(data))
