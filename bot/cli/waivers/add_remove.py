"""`stagebot waivers add` and `stagebot waivers remove`."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from bot.cli.common.arguments import new_parser, sm_number
from bot.cli.common.output import print_note, waiver_text
from bot.cli.common.working_tree import DiskFiles, open_catalog, save_file, working_tree
from pipelines.catalog.findings import CatalogError, did_you_mean
from pipelines.catalog.formats.text import MAX_FILE_BYTES, decode
from pipelines.catalog.formats.waiver_file import MARKERS, parse_subject, parse_waiver, parse_waivers
from pipelines.catalog.lint.waivers import check_waivers
from pipelines.catalog.load import waiver_path
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.model import Finding, Source, Waiver
from pipelines.catalog.waivers.editing import waiver_line, with_line, without_lines
from pipelines.errors import InputError
from pipelines.worker.protocol.matching import LITERAL, escape_id

_COMMAND_LINE = Source("the command line", 1)
_FIELDS = ("scope", "model", "reason", "marker", "owner", "expires", "error")
_TEST_HELP = "a test id, an entry or a pattern; or a whole line as the file has it"


def edit(action: str, argv: Sequence[str]) -> int:
    parser = _add_parser() if action == "add" else _remove_parser()
    parser.add_argument("--sm", type=_sm_range, metavar="N[-M]", help="an SM, or an inclusive range of them")
    parser.add_argument("--scope", "--stage", "--gpu", help="a stage's name, or the GPU name that begins it")
    parser.add_argument("--model", help="a model of the stage table")
    args = parser.parse_args(argv)
    files = working_tree(args.repo_root)
    path = waiver_path(files)
    data = files.read(path, limit=MAX_FILE_BYTES + 1) or b""
    # Refuse a file that is not valid text before editing it.
    decode(data, path)
    edited, changed = (_add if action == "add" else _remove)(args, files, path, data)
    save_file(files.root / path, edited)
    for waiver in changed:
        print(f"{'added' if action == 'add' else 'removed'} {waiver_text(waiver, date.today())}")
    return 0


def _add_parser() -> argparse.ArgumentParser:
    parser = new_parser("waivers add", "add a waiver at the end of the file")
    parser.add_argument("test", nargs="?", help=f"{_TEST_HELP} (default with --model: all its tests)")
    parser.add_argument("--reason", help="why, such as a link to the bug")
    parser.add_argument("--marker", type=str.upper, choices=MARKERS, help="default: SKIP")
    parser.add_argument("--owner", help="who will lift it")
    parser.add_argument(
        "--expires", type=_iso_date, metavar="YYYY-MM-DD", help="after this day it is overdue"
    )
    parser.add_argument(
        "--error", metavar="TEXT", help="run the test, and excuse only an error with this text"
    )
    parser.add_argument(
        "--pattern", action="store_true", help="take `*` for a wildcard even if a test has exactly this id"
    )
    parser.add_argument("--force", action="store_true", help="add it even if `stagebot check` would warn")
    return parser


def _remove_parser() -> argparse.ArgumentParser:
    parser = new_parser("waivers remove", "remove a waiver, keeping the file's comments and order")
    parser.add_argument("test", nargs="?", help=_TEST_HELP)
    parser.add_argument("--line", type=int, help="the waiver's line in the file")
    parser.add_argument("--all", action="store_true", help="remove every waiver that fits, in any scope")
    return parser


def _sm_range(text: str) -> tuple[int, int]:
    low, dash, high = text.partition("-")
    return sm_number(low), sm_number(high if dash else low)


def _iso_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date as YYYY-MM-DD") from None


def _waiver_from_arguments(args: argparse.Namespace) -> Waiver:
    """Parse the test argument, which may be a whole waiver line. Flags override its fields."""
    text = args.test or "*"
    if not all(str(value).isprintable() for value in vars(args).values()):
        raise InputError(
            "a waiver is one line of plain text, so no part of it can hold a line break or a tab"
        )
    findings: list[Finding] = []
    waiver = parse_waiver(text, _COMMAND_LINE, findings)
    if waiver is not None and findings:
        raise CatalogError(*findings)
    flags = {key: getattr(args, key, None) for key in _FIELDS} | {"sms": args.sm}
    given: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    return replace(waiver or Waiver(**parse_subject(text, _COMMAND_LINE)), **given)


def _relative(mapper: Mapper, entry: str) -> str:
    """Strip the tests root from the start of an id or a pattern."""
    relative = mapper.relative(entry.removeprefix(LITERAL))
    return escape_id(relative) if entry.startswith(LITERAL) else relative


def _add(args: argparse.Namespace, files: DiskFiles, path: str, data: bytes) -> tuple[bytes, list[Waiver]]:
    wanted = _waiver_from_arguments(args)
    if args.test is None and wanted.model is None:
        raise InputError("name the test to waive, or a --model")
    if not wanted.reason.strip():
        raise InputError("a waiver needs a --reason, such as a link to the bug")
    catalog = open_catalog(files)
    mapper = Mapper(catalog, files)
    entry = _relative(mapper, wanted.entry)
    if not args.pattern and not entry.startswith(LITERAL) and mapper.is_test_id(entry) is not False:
        print_note("The `*` is taken as part of one test's id; --pattern makes it a wildcard.")
        entry = escape_id(entry)
    wanted = replace(wanted, entry=entry, reason=wanted.reason.strip())
    line = waiver_line(wanted)
    written = parse_waiver(line, _COMMAND_LINE, [])
    if written is None or written != wanted or written.reason != wanted.reason:
        raise InputError(f"this line would not read back as given; check its brackets and quotes: {line}")
    edited = with_line(data, line)
    waivers = parse_waivers(decode(edited, path), path)[0]
    if not waivers:
        raise InputError(f"{path} has too many lines to take another")
    *earlier, added = waivers
    if added in earlier:
        raise InputError(f"already waived by {waiver_text(earlier[earlier.index(added)], date.today())}")
    alone = Mapper(replace(catalog, waivers=(added,)), files)
    for finding in check_waivers(alone, files, today=date.today()):
        if finding.severity != "note" and not args.force:
            raise InputError(f"{finding.message}\nNothing was added; --force adds it all the same.")
        print_note(finding)
    return edited, [added]


def _remove(args: argparse.Namespace, files: DiskFiles, path: str, data: bytes) -> tuple[bytes, list[Waiver]]:
    waivers = parse_waivers(decode(data, path), path)[0]
    if args.line is not None:
        if args.test or args.sm or args.scope or args.model:
            raise InputError("--line names one waiver, so it goes with no test and no scope")
        found = [waiver for waiver in waivers if waiver.source.line == args.line]
        if not found:
            raise InputError(f"{path}:{args.line}: there is no waiver on this line")
    elif args.test or args.model:
        wanted = _waiver_from_arguments(args)
        if all(waiver.entry != wanted.entry for waiver in waivers):
            entry = _relative(Mapper(open_catalog(files), files), wanted.entry)
            escaped = any(waiver.entry == escape_id(entry) for waiver in waivers)
            wanted = replace(wanted, entry=escape_id(entry) if escaped else entry)
        found = _matching(wanted, waivers, path, every=args.all)
    else:
        raise InputError("name the waiver to remove by its test, its --model or its --line")
    return without_lines(data, {waiver.source.line for waiver in found}), found


def _scopes(waiver: Waiver) -> tuple[object, ...]:
    return (waiver.scope and waiver.scope.lower(), waiver.sms, waiver.model and waiver.model.lower())


def _matching(wanted: Waiver, waivers: Sequence[Waiver], path: str, *, every: bool) -> list[Waiver]:
    """Select the waivers to remove. An ambiguous match is an error unless `every` is set."""
    same_test = [waiver for waiver in waivers if waiver.entry == wanted.entry]
    if not same_test:
        fix = did_you_mean(wanted.entry, (waiver.entry for waiver in waivers), cutoff=0.8)
        raise InputError(f"{path} has no waiver of {wanted.entry!r}{fix}")
    matching = [
        waiver
        for waiver in same_test
        if all(given in (None, own) for given, own in zip(_scopes(wanted), _scopes(waiver), strict=True))
    ]
    exact = [waiver for waiver in matching if _scopes(waiver) == _scopes(wanted)]
    if matching and (every or exact or len(matching) == 1):
        return matching if every else exact or matching
    lines = "\n".join(waiver_text(waiver, date.today()) for waiver in matching or same_test)
    raise InputError(f"say which of these to remove, by its scope or --line, or give --all:\n{lines}")
