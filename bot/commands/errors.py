"""The ways in which a command can be malformed. Their messages are in `bot.replies`."""

from typing import Literal

MAX_COMMENT = 65_536
MAX_WORDS = 2_000

CommandErrorKind = Literal[
    "unknown_command",
    "unknown_flag",
    "foreign_flag",
    "stray_word",
    "stray_command",
    "missing_value",
    "unwanted_value",
    "not_a_number",
    "not_a_count",
    "missing_flag",
    "needs_flag",
    "conflict",
    "debug_needs_stage",
    "unclosed_quote",
    "several_commands",
    "too_long",
    "indented",
    "under_quote",
    "between_backticks",
    "in_open_fence",
    "in_email",
    "not_at_line_start",
]


class CommandError(Exception):
    """A command that cannot be parsed. `word` is the offending word, and `likely` a suggested correction."""

    def __init__(self, kind: CommandErrorKind, word: str = "", likely: str | None = None) -> None:
        super().__init__(kind, word, likely)
        self.kind = kind
        self.word = word
        self.likely = likely
