"""Splits a command into words. It accepts curly quotes, long dashes and commands that span lines."""

import re
from typing import NamedTuple

from bot.commands.commands_and_flags import DEFINITIONS
from bot.commands.errors import MAX_WORDS, CommandError

_LONG_DASH = re.compile("^(?:[\u2012-\u2015\u2212]-?|-[\u2012-\u2015\u2212])(?=[A-Za-z])")
_QUOTES = ('"\u201c\u201d\u201e\u00ab\u00bb', "'\u2018\u2019")
_FLAG_BEFORE_QUOTE = re.compile(f"([-\u2012-\u2015\u2212][-A-Za-z]+)=?(?=[{''.join(_QUOTES)}])")
_AFTER_VALUE = re.compile(f" +(?:[-\u2012-\u2015\u2212{_QUOTES[1]}\n]|<!--|$)")
_BARE_WORD = re.compile(r"([^ \n]+)")
_FLAG_NAMES = "|".join(flag.name[2:] for definition in DEFINITIONS.values() for flag in definition.flags)
# A command continues on the next line after a comma or a backslash, or if that line starts with a flag.
# A single or long dash can also start an email signature, so it counts only before a known flag's name.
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
    """Return the words of the command that starts at `position`, and the position where it ends."""
    words: list[Word] = []
    while True:
        gap = _CONTINUATION.match(text, position)
        assert gap is not None
        position = gap.end()
        if position == len(text) or text.startswith(("\n", "<!--"), position):
            return words, position
        if len(words) == MAX_WORDS:
            raise CommandError("too_long")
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
    """Return a quoted value and its end. The closing mark is the first to end a word outside inner quotes."""
    inner = 0
    for position in range(start + 1, len(text)):
        if text[position] not in marks or text[position - 1] == "\\":
            continue
        following = text[position + 1 : position + 2]
        # A `'` may be an apostrophe, as in `'the authors' docs'`. It closes only before a flag or a line end.
        ends = text[position] not in _QUOTES[1] or _AFTER_VALUE.match(text, position + 1)
        if following in ("", "\n") or (following == " " and inner == 0 and ends):
            return text[start + 1 : position].replace('\\"', '"'), position + 1
        if following in " ,.;:)":
            inner = max(inner - 1, 0)
        elif text[position - 1] in " (":
            inner += 1
    raise CommandError("unclosed_quote", text[start:].partition("\n")[0])
