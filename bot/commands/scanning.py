"""Finds the command in a comment and splits it into words, forgiving what keyboards and editors do."""

import re
from typing import NamedTuple

from bot.commands.mistakes import Mistake

MAX_COMMENT = 65_536
MAX_WORDS = 2_000

_BLANKS = re.compile("[^\\S\n]")
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")
_FENCE = re.compile(r" *(?:[-*+] +|\d{1,9}[.)] +)?(`{3,}(?=[^`]*$)|~{3,})")
_COMMAND = re.compile(r" */bot(?= |$)", re.IGNORECASE)
_OPENER = re.compile(r"<!--|<(pre|code|blockquote)(?=[ >]|$)|`+", re.IGNORECASE)
_PARAGRAPH_END = re.compile(r"\n *(?:\n|```|~~~)")
_LONG_DASH = re.compile("^(?:[\u2012-\u2015\u2212]-?|-[\u2012-\u2015\u2212])(?=[A-Za-z])")
_QUOTES = ('"\u201c\u201d\u201e\u00ab\u00bb', "'\u2018\u2019")
_FLAG_BEFORE_QUOTE = re.compile(f"([-\u2012-\u2015\u2212][-A-Za-z]+)=?(?=[{''.join(_QUOTES)}])")
_AFTER_VALUE = re.compile(f" +(?:[-\u2012-\u2015\u2212{_QUOTES[1]}\n]|<!--|$)")
_BARE_WORD = re.compile(r"([^ \n]+)")


class Word(NamedTuple):
    text: str
    # Quoted text is a value even when it looks like a flag.
    quoted: bool = False


def scan(comment: str) -> list[Word] | None:
    """Give the words after `/bot`, or None when the comment holds no command.

    A command begins a line. One in code, a quote or an HTML comment is only being talked about.
    """
    if "/bot" not in comment.lower():
        return None
    if len(comment) > MAX_COMMENT:
        raise Mistake("too_long")
    text = _BLANKS.sub(" ", _INVISIBLE.sub("", comment).replace("\r\n", "\n").replace("\r", "\n"))

    found: list[Word] | None = None
    fence = ""
    position = 0
    while position < len(text):
        end = _line_end(text, position)
        line = text[position:end]
        if fence:
            if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
                fence = ""
        elif opening := _FENCE.match(line):
            fence = opening[1]
        elif command := _COMMAND.match(line):
            words, end = _split(text, position + command.end())
            if found is not None and words != found:
                raise Mistake("several_commands")
            found = words
            end = _skip_prose(text, end)
        elif not line.lstrip().startswith(">"):
            end = _skip_prose(text, position)
        position = end + 1
    return found


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _skip_prose(text: str, position: int) -> int:
    """Give the end of this line, or of the later line on which what it opens is closed."""
    end = _line_end(text, position)
    while opener := _OPENER.search(text, position, end):
        position = opener.end()
        if opener[0].startswith("`"):
            closer = re.compile(f"(?<!`){opener[0]}(?!`)").search(text, position)
            # A span of code cannot reach into the next paragraph.
            if closer is not None and _PARAGRAPH_END.search(text, position, closer.end()):
                closer = None
        else:
            closer = re.compile(f"</{opener[1]}>" if opener[1] else "-->", re.I).search(text, position)
            if closer is None:
                return len(text)
        if closer is not None:
            position = closer.end()
            end = _line_end(text, position)
    return end


def _split(text: str, position: int) -> tuple[list[Word], int]:
    words: list[Word] = []
    while True:
        while text.startswith(" ", position):
            position += 1
        if position == len(text) or text.startswith(("\n", "<!--"), position):
            return words, position
        if len(words) == MAX_WORDS:
            raise Mistake("too_long")
        if marks := _quote_marks(text[position]):
            value, position = _quoted(text, position, marks)
            words.append(Word(value, quoted=True))
            continue
        bare = _FLAG_BEFORE_QUOTE.match(text, position) or _BARE_WORD.match(text, position)
        assert bare is not None
        words.append(Word(_LONG_DASH.sub("--", bare[1])))
        position = bare.end()


def _quote_marks(character: str) -> str | None:
    return next((marks for marks in _QUOTES if character and character in marks), None)


def _quoted(text: str, start: int, marks: str) -> tuple[str, int]:
    """Read to the mark that closes a quote: one that ends a word, and that no inner quote accounts for."""
    inner = 0
    for position in range(start + 1, len(text)):
        if text[position] not in marks or text[position - 1] == "\\":
            continue
        following = text[position + 1 : position + 2]
        # In `'the authors' docs'` only a flag, or the end of the line, shows which mark is the last.
        ends = text[position] not in _QUOTES[1] or _AFTER_VALUE.match(text, position + 1)
        if following in ("", "\n") or (following == " " and inner == 0 and ends):
            return text[start + 1 : position].replace('\\"', '"'), position + 1
        if following in " ,.;:)":
            inner = max(inner - 1, 0)
        elif text[position - 1] in " (":
            inner += 1
    raise Mistake("unclosed_quote", text[start : _line_end(text, start)])
