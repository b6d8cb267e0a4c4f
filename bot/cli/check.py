"""`stagebot check`: lints the stage table, the test lists and the waivers."""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from bot.cli.common.arguments import new_parser
from bot.cli.common.collect_tests import collect
from bot.cli.common.output import print_json, print_note
from bot.cli.common.working_tree import open_catalog, working_tree
from bot.replies.markup import count
from pipelines.catalog.findings import CatalogError
from pipelines.catalog.lint.check import check
from pipelines.catalog.lint.collected_tests import check_collected
from pipelines.catalog.lint.unmatched_patterns import check_patterns
from pipelines.catalog.load import load_misplaced
from pipelines.catalog.model import Finding


def main(argv: Sequence[str]) -> int:
    parser = new_parser("check")
    parser.add_argument(
        "--collect",
        action="store_true",
        help="also import the tests with pytest: find entries that collect nothing, and tests in no list",
    )
    parser.add_argument(
        "--python", metavar="PATH", help="the interpreter for --collect (default: the stages')"
    )
    parser.add_argument("--json", action="store_true", help="print the findings as one JSON list")
    args = parser.parse_args(argv)
    findings = _findings(args)
    counts = Counter(finding.severity for finding in findings)
    if args.json:
        print_json([_finding_json(finding) for finding in findings])
    else:
        print("".join(f"{finding}\n" for finding in findings), end="")
    print_note(", ".join(count(counts[severity], severity) for severity in ("error", "warning", "note")))
    return 1 if counts["error"] or counts["warning"] else 0


def _findings(args: argparse.Namespace) -> list[Finding]:
    files = working_tree(args.repo_root)
    try:
        catalog = replace(open_catalog(files), misplaced=load_misplaced(files))
    except CatalogError as problem:
        return list(problem.findings)
    findings = [*check(catalog, files, today=date.today()), *check_patterns(catalog, files)]
    findings.sort(key=lambda finding: (finding.source.path, finding.source.line))
    if args.collect:
        found = check_collected(catalog, collect(catalog, files, python=args.python))
        # Skip the lines for which the static check has already given a reason.
        reported = {finding.source for finding in findings if finding.severity != "note"}
        findings += (finding for finding in found if finding.source not in reported)
    return findings


def _finding_json(finding: Finding) -> dict[str, object]:
    source = finding.source
    return {
        "severity": finding.severity,
        "file": source.path,
        "line": source.line,
        "message": finding.message,
    }
