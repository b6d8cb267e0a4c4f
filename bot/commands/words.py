"""Splits a command into words, forgiving what keyboards and editors do."""

import re
from typing import NamedTuple

from bot.commands.definitions import DEFINITIONS
from bot.commands.mistakes import MAX_WORDS, Mistake

_LONG_DASH = re.compile("^(?:[\u2012-\u2015\u2212]-?|-[\u2012-\u2015\u2212])(?=[A-Za-z])")
_QUOTES = ('"\u201c\u201d\u201e\u00ab\u00bb', "'\u2018\u2019")
_FLAG_BEFORE_QUOTE = re.compile(f"([-\u2012-\u2015\u2212][-A-Za-z]+)=?(?=[{''.join(_QUOTES)}])")
_AFTER_VALUE = re.compile(f" +(?:[-\u2012-\u2015\u2212{_QUOTES[1]}\n]|<!--|$)")
_BARE_WORD = re.compile(r"([^ \n]+)")
_FLAG_NAMES = "|".join(flag.name[2:] for definition in DEFINITIONS.values() for flag in definition.flags)
# A line that ends in a comma or a backslash goes on. So does one that a flag follows; but a single or long
# dash also begins a signature, and counts only before a flag's name.
_CONTINUATION = re.compile(
    r"(?: *\\ *\n|(?<=,) *\n(?! */bot)"
    rf"| *\n[ \n]*(?=--[a-z]|[-\u2012-\u2015\u2212]{{1,2}}(?:{_FLAG_NAMES})\b))? *",
    re.IGNORECASE,
)


class Word(NamedTuple):
    text: str
    # Quoted text is a value even when it looks like a flag.
    quoted: bool = False


def split_words(text: str, position: int) -> tuple[list[Word], int]:
    """Give the words of the command that goes on at `position`, and where it ends."""
    words: list[Word] = []
    while True:
        gap = _CONTINUATION.match(text, position)
        assert gap is not None
        position = gap.end()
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
    raise Mistake("unclosed_quote", text[start:].partition("\n")[0])
