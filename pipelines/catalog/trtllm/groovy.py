"""A minimal Groovy reader for the data in a Jenkins pipeline: tokens, brackets and constant expressions."""

import re
from collections.abc import Mapping
from typing import NamedTuple

Value = str | int | bool

# Closing delimiters are optional, so that an unclosed one cannot cause quadratic backtracking.
_TOKEN = re.compile(
    r"""
    (?P<skip>\s+|//[^\n]*|/\*.*?(?:\*/|\Z))
    |(?P<text>\"\"\"(?:\\.|[^"\\]|"(?!""))*+(?:\"\"\")?|'''(?:\\.|[^'\\]|'(?!''))*+(?:''')?)
    |(?P<string>"(?:\\.|\$\{(?:[^{}\n]|\{[^{}\n]*\})*+\}|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?)
    |(?P<dollar>(?<=[\s(=])\$/.*?(?:/\$|\Z))
    |(?P<pattern>[~(,=][ ]*/(?![/*])(?:\\.|[^/\\\n]){1,500}+/)
    |(?P<word>[A-Za-z_]\w*)
    |(?P<number>\d+)
    |(?P<sign>\.\.<?|->|[+=!<>]=|.)
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_PLACEHOLDER = re.compile(r"\$\{\s*(\w+)\s*(?:([+-])\s*(\d{1,6})\s*)?\}|\$(\w*)")
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_MAX_DIGITS = 9
_MAX_TEXT = 1000


class Token(NamedTuple):
    kind: str
    text: str
    line: int


class NotConstant(Exception):
    """An expression cannot be evaluated without running the pipeline. The message says why."""


class GroovyCode:
    """A file's tokens, without comments. An index refers to a token, and a span is a `range` of indexes."""

    def __init__(self, text: str) -> None:
        self.tokens: list[Token] = []
        self._closer: dict[int, int] = {}
        open_at: dict[str, list[int]] = {closer: [] for closer in _CLOSERS.values()}
        line = 1
        for found in _TOKEN.finditer(text):
            kind, word = found.lastgroup or "", found[0]
            # The sign before a /pattern/ tells it from a division. That sign is a separate token.
            parts = [("sign", word[0]), ("text", word[1:])] if kind == "pattern" else [(kind, word)]
            for kind, part in parts:
                if kind == "sign" and part in _CLOSERS:
                    open_at[_CLOSERS[part]].append(len(self.tokens))
                elif kind == "sign" and open_at.get(part):
                    self._closer[open_at[part].pop()] = len(self.tokens)
                if kind != "skip":
                    self.tokens.append(Token(kind, part, line))
            line += word.count("\n")

    def word(self, index: int) -> str:
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def reads(self, index: int, *words: str) -> bool:
        """Return whether the tokens from `index` on are exactly these words."""
        return all(self.word(index + offset) == word for offset, word in enumerate(words))

    def inside(self, opener: int) -> range:
        """Return the span between a bracket and its partner. Raise NotConstant if it is never closed."""
        if opener not in self._closer:
            raise NotConstant(f"its `{self.word(opener)}` is never closed")
        return range(opener + 1, self._closer[opener])

    def split(self, span: range, *separators: str) -> list[range]:
        """Split a span at the separators outside brackets, dropping empty parts."""
        parts = []
        start = index = span.start
        while index < span.stop:
            if self.word(index) in separators:
                parts.append(range(start, index))
                start = index + 1
            index = self._closer.get(index, index) + 1
        return [part for part in (*parts, range(start, span.stop)) if part]

    def value(self, span: range, names: Mapping[str, Value]) -> Value:
        """Evaluate literals and known names joined by `+` and `-`. Raise NotConstant for anything else."""
        total: Value | None = None
        for term in self.split(span, "+", "-"):
            one, minus = self._term(term, names), self.word(term.start - 1) == "-"
            if total is None and not minus:
                total = one
            elif isinstance(total, str) and not minus:
                total = f"{total}{one}"[:_MAX_TEXT]
            elif isinstance(total, int) and isinstance(one, int):
                total = max(min(total - one if minus else total + one, 10**_MAX_DIGITS), -1)
            else:
                raise NotConstant("it has an expression that is not a plain sum")
        if total is None:
            raise NotConstant("a value is missing")
        return total

    def _term(self, span: range, names: Mapping[str, Value]) -> Value:
        kind, word, _ = self.tokens[span.start]
        if len(span) == 1 or (len(span) == 5 and self.reads(span.start + 1, ".", "toString")):
            if kind == "number" and len(word) <= _MAX_DIGITS:
                return int(word)
            if kind == "string" and len(word) <= _MAX_TEXT:
                inner = word[1:-1]
                if word[0] == '"':
                    inner = _PLACEHOLDER.sub(lambda found: _interpolate(found, names), inner)
                return inner[:_MAX_TEXT]
            if word in ("true", "false"):
                return word == "true"
            if word in names:
                return names[word]
        spelled = "".join(map(self.word, span[:12]))
        raise NotConstant(f"the value of `{spelled[:60]}` is not written in the file")


def _interpolate(placeholder: re.Match[str], names: Mapping[str, Value]) -> str:
    name = placeholder[1] or placeholder[4]
    if name not in names or (placeholder[2] and not isinstance(names[name], int)):
        raise NotConstant(f"the value of `{name or '${...}'}` is not written in the file")
    return str(int(names[name]) + int(placeholder[2] + placeholder[3]) if placeholder[2] else names[name])
