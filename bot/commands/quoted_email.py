"""Finds the original message inside an email reply, so that a command in it is not run again."""

import re
from collections.abc import Sequence

# No separator is longer than this, and cutting lines keeps the patterns fast.
_LONGEST_LINE = 300

# Outlook's row of underscores, other clients' banners, and the first line of GitHub's notification.
# Some phones join the original's first line to the banner, or to the attribution below.
_BANNER = re.compile(
    r"_{10,}|begin forwarded message:"
    r"|--.*(message|nachricht|mensaje|messaggio|mensagem|bericht|wrote|сообщение|邮件|メッセージ)"
    r".*--(\w+ ?:.*)?"
    r"|\S+ left a comment \(\S+#\d+\)|@\S+ commented on this pull request\.",
    re.IGNORECASE,
)
# The original's first header. Mail clients translate it, and some make it bold.
_SENDER = re.compile(
    r"\**(from|von|de|da|van|från|fra|od|от|发件人|寄件者|差出人|보낸 ?사람) ?\**[:\uff1a]", re.IGNORECASE
)
_HEADER = re.compile(r"\**\w[\w -]{0,20}\**[:\uff1a]")
# In any language, the subject of GitHub's notification names the repository and the pull request.
_SUBJECT = re.compile(_HEADER.pattern + r".*\[[\w.-]+/[\w.-]+\] ")
# "On Tuesday, NAME <ADDRESS> wrote:", or its last line if it was wrapped. GitHub masks the address.
_ATTRIBUTION = re.compile(
    r"(\b(wrote|writes|a écrit|escribió|escreveu|ha scritto)|\b(schrieb|schreef|skrev|napisa|написал|пишет).*"
    r"|写道|작성|@[\w*.-]+ ?>.*|\*@\*.*) ?[:\uff1a]$|\*@\*\S* \w+ ?:",
    re.IGNORECASE,
)
_FOOTER = "Reply to this email directly"


def start_of_quoted_email(lines: Sequence[str]) -> int:
    """Return the index of the line where the original message begins, or `len(lines)` if there is none.

    An original marked with `>` does not count, since the reply may continue below it.
    """
    nonblank = [(index, line.strip()[:_LONGEST_LINE]) for index, line in enumerate(lines) if line.strip()]
    for (index, line), (_, following) in zip(nonblank, [*nonblank[1:], (0, "")], strict=False):
        if line.lstrip("\u2014- ").startswith(_FOOTER):
            # GitHub's footer shows an original under an unknown separator, so any line may be part of it.
            return 0
        if (
            not line.startswith((">", "/"))
            and not following.startswith(">")
            and _is_separator(line, following)
        ):
            return index
    return len(lines)


def _is_separator(line: str, following: str) -> bool:
    if _SENDER.match(line) and ("@" in line or _HEADER.match(following)):
        return True
    return bool(_BANNER.fullmatch(line) or _SUBJECT.match(line) or _ATTRIBUTION.search(line))
