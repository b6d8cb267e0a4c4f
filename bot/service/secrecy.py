"""Keeps the bot's secrets, and anything shaped like a GitHub token, out of what is stored, said or logged."""

import re
from collections.abc import Collection
from dataclasses import replace

from pipelines.worker.protocol import JobReport, TestReport

# A shorter one is likelier to be an ordinary word, and hiding that would tell what the secret is.
_SHORTEST_SECRET = 8
# A name such as `test_weighs_each_shard_by_its_stored_duration` is no token: it has a letter before the
# prefix, and words after it. The leading letter stands alone, since a search finds that quickly.
GITHUB_TOKEN = re.compile(
    r"g(?:h[pousr]_[A-Za-z0-9]{30}|(?<![A-Za-z]g)h[pousr]_\w{30}|ithub_pat_\w{30})\w{0,225}", re.ASCII
)
LONGEST_TOKEN = len("github_pat_") + 255


def secret_lines(secrets: Collection[str]) -> list[str]:
    """Give what is to be hidden, longest first, so that a secret inside another leaves none of that."""
    lines = {line.strip() for secret in secrets for line in secret.splitlines()}
    return sorted((line for line in lines if len(line) >= _SHORTEST_SECRET), key=len, reverse=True)


def redacted(text: str, secrets: Collection[str]) -> str:
    for line in secret_lines(secrets):
        text = text.replace(line, "***")
    return GITHUB_TOKEN.sub("***", text)


def redacted_report(report: JobReport, secrets: Collection[str]) -> JobReport:
    """Redact a report's texts whole. Replies cut lines, which could leave half a secret to go unnoticed."""

    def clean(test: TestReport) -> TestReport:
        if not (test.message or test.details):
            return test
        return replace(test, message=redacted(test.message, secrets), details=redacted(test.details, secrets))

    entries = tuple(
        replace(entry, message=redacted(entry.message, secrets), tests=tuple(map(clean, entry.tests)))
        for entry in report.entries
    )
    error, command = (text and redacted(text, secrets) for text in (report.error, report.debug_command))
    return replace(report, entries=entries, error=error, debug_command=command)
