"""Keeps the bot's secrets, and anything shaped like a GitHub token, out of what is stored, said or logged."""

import re
from collections.abc import Collection
from dataclasses import replace

from pipelines.worker.protocol import JobReport, TestReport

# A shorter one is likelier to be an ordinary word.
_SHORTEST_SECRET = 8
_GITHUB_TOKEN = re.compile(r"gh[pousr]_[A-Za-z0-9_]{30,}|github_pat_[A-Za-z0-9_]{30,}")


def redacted(text: str, secrets: Collection[str]) -> str:
    for secret in secrets:
        for line in secret.splitlines():
            if len(line) >= _SHORTEST_SECRET:
                text = text.replace(line, "***")
    return _GITHUB_TOKEN.sub("***", text)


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
