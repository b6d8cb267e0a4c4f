"""Check runs keep within GitHub's limits, and their annotations point at the right lines."""

import random

from bot.forges.base import Annotation
from bot.forges.github.moved_lines import moved
from bot.forges.github.text_limits import MAX_REPORT_BYTES, fit_report
from pipelines.git import Git


def test_a_report_is_cut_by_bytes_and_between_lines():
    line = "`@someone 断言失败 🚀`"
    report = "\n".join([line] * 3000)
    assert len(report) < MAX_REPORT_BYTES < len(report.encode())

    notice, _, *kept = fit_report(report).split("\n")

    assert "cut to fit" in notice and set(kept) == {line}
    assert MAX_REPORT_BYTES - 100 < len(fit_report(report).encode()) <= MAX_REPORT_BYTES
    assert fit_report(f"{line}\udcff") == f"{line}?"


def test_a_line_that_both_commits_have_is_found_again(repo):
    draw = random.Random(0)
    files = {
        f"tests/[{number}] *.py": [[f"line {n}" for n in range(30) if draw.random() < 0.7] for _ in range(2)]
        for number in range(10)
    }
    tested, shown = (
        repo.git.commit({path: "\n".join(sides[side]) + "\n" for path, sides in files.items()}, None)
        for side in range(2)
    )
    annotations = [
        Annotation(path=path, line=number, title=text, message="")
        for path, (lines, _) in files.items()
        for number, text in enumerate(lines, 1)
    ]

    for found in moved(Git(repo.path), annotations, tested=tested, shown=shown):
        lines = files[found.path][1]
        assert 1 <= found.line <= len(lines)
        assert found.title not in lines or lines[found.line - 1] == found.title
    assert moved(Git(repo.path), annotations, tested="0" * 40, shown=shown) == annotations
