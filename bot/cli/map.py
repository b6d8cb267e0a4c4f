"""`stagebot map`: shows which stages run a test, or which entries a stage runs."""

import argparse
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from bot.cli.common.arguments import new_parser, sm_number
from bot.cli.common.output import print_findings, print_json, print_note, stage_text, waiver_json, waiver_text
from bot.cli.common.working_tree import open_catalog, working_tree
from pipelines.catalog.formats.pattern_file import patterns_in
from pipelines.catalog.formats.text import MAX_FILE_BYTES, decode
from pipelines.catalog.mapping.fewest_stages import fewest_stages
from pipelines.catalog.mapping.name_lookup import nearest_stage, nearest_test, stages_named
from pipelines.catalog.mapping.search import Mapper, SearchHit
from pipelines.catalog.model import Stage
from pipelines.errors import InputError

_MAX_SUGGESTIONS = 5
_MAX_NODES_SHOWN = 5


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("map")
    query = parser.add_mutually_exclusive_group()
    query.add_argument(
        "--tests",
        nargs="+",
        action="extend",
        metavar="PATTERN",
        help="list the stages that run a test whose id holds every word of a pattern, in any letter case",
    )
    query.add_argument("--test-list", type=Path, metavar="FILE", help="as --tests, with a pattern a line")
    query.add_argument("--stages", nargs="+", action="extend", metavar="STAGE", help="list their entries")
    parser.add_argument("--model", action="append", default=[], help="only the tests of this model")
    parser.add_argument("--sm", action="append", type=sm_number, help="only the stages on this SM")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--explain", action="store_true", help="give each hit's line, platform and waivers")
    output.add_argument(
        "--command", action="store_true", help="print the `/bot run` with the fewest stages for each SM"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    return parser


def main(argv: Sequence[str]) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if not (args.tests or args.test_list or args.stages or args.model):
        parser.error("give one of --tests, --test-list and --stages, or --model alone")
    files = working_tree(args.repo_root)
    catalog = open_catalog(files, with_waivers=args.explain or args.command or args.json)
    status = print_findings(catalog.findings)
    mapper = Mapper(catalog, files)
    model_patterns = [one for name in args.model for one in catalog.table.models[catalog.model_named(name)]]
    stages = _select_stages(catalog.table.stages, args.stages) if args.stages else catalog.table.stages
    on_sm = [stage for stage in stages if not args.sm or stage.platform.sm in args.sm]
    # A path copied from an editor or a traceback is absolute.
    patterns = [pattern.removeprefix(f"{files.root.absolute()}/") for pattern in _patterns(args)]
    hits = list(mapper.search(on_sm, patterns, model_patterns))

    if args.stages:
        for name in sorted({stage.name for stage in stages} - {hit.stage.name for hit in hits}):
            print_note(f"no tests mapped to: {name}")
    else:
        _report_unmatched(mapper, patterns, hits, filters=_filter_flags(args))
    if not args.explain:
        _report_uncertain_hits(hits)

    if args.command:
        _print_command(mapper, hits, as_json=args.json)
    elif args.json:
        print_json([_hit_json(mapper, hit) for hit in _by_stage(hits)])
    elif args.explain:
        _print_explanation(mapper, _by_stage(hits))
    elif args.stages:
        _print_lines({hit.entry.written for hit in hits})
    else:
        stages_hit = {hit.stage.name: hit.stage for hit in hits}.values()
        _print_lines({shard for stage in stages_hit for shard in stage.shard_names})
    return status


def _print_lines(lines: set[str]) -> None:
    if lines:
        print("\n".join(sorted(lines)))


def _patterns(args: argparse.Namespace) -> list[str]:
    if args.test_list is None:
        if args.tests and not all(pattern.strip() for pattern in args.tests):
            raise InputError("--tests has an empty pattern; give a part of the test's id, such as its name")
        return list(dict.fromkeys(args.tests or [""]))
    try:
        with args.test_list.open("rb") as stream:
            text = decode(stream.read(MAX_FILE_BYTES + 1), str(args.test_list))
    except OSError as problem:
        raise InputError(f"--test-list {args.test_list}: {problem.strerror}") from None
    patterns = list(dict.fromkeys(patterns_in(text, str(args.test_list))))
    if not patterns:
        print_note(f"{args.test_list} has no patterns")
    return patterns


def _select_stages(stages: Sequence[Stage], names: Sequence[str]) -> list[Stage]:
    found: dict[str, Stage] = {}
    parts = [name for given in names for part in given.split(",") if (name := part.strip())]
    if not parts:
        raise InputError("--stages is empty; give a stage's name, or '*' for all of them")
    for name in parts:
        named = stages_named(stages, name)
        found |= {stage.name: stage for stage in named}
        if not named:
            print_note(f"unknown stage: {name}")
            if near := nearest_stage(stages, name):
                print_note(f"  did you mean: {near}")
    return list(found.values())


def _filter_flags(args: argparse.Namespace) -> str:
    return " ".join([*(f"--model {name}" for name in args.model), *(f"--sm {sm}" for sm in args.sm or ())])


def _report_unmatched(
    mapper: Mapper, patterns: Sequence[str], hits: Sequence[SearchHit], *, filters: str
) -> None:
    matched = {hit.pattern for hit in hits}
    for number, pattern in enumerate(pattern for pattern in patterns if pattern not in matched):
        print_note(f"no stage runs a test that matches: {' '.join(filter(None, (pattern, filters)))}")
        if pattern and number < _MAX_SUGGESTIONS and (hint := _hint(mapper, pattern, filters)):
            print_note(f"  {hint}")


def _hint(mapper: Mapper, pattern: str, filters: str) -> str | None:
    catalog = mapper.catalog
    if filters and (hit := next(mapper.search(catalog.table.stages, [pattern]), None)):
        return f"without {filters}, it runs in {stage_text(hit.stage)}"
    if entry := mapper.first_listed(pattern):
        return f"it is listed at {entry.source}, but no live stage gets that entry"
    near = nearest_test(catalog, mapper.relative(pattern), mapper.test_finder.names())
    return near and f"did you mean: {near}"


def _report_uncertain_hits(hits: Sequence[SearchHit]) -> None:
    sure = {(hit.stage.name, hit.pattern) for hit in hits if not hit.match.doubt}
    for hit in _by_stage([hit for hit in hits if (hit.stage.name, hit.pattern) not in sure]):
        print_note(
            f"in doubt: {hit.stage.name} has {hit.entry.text} ({hit.entry.source}), but {hit.match.doubt}"
        )


def _by_stage(hits: Sequence[SearchHit]) -> list[SearchHit]:
    return sorted(hits, key=lambda hit: hit.stage.name)


def _print_explanation(mapper: Mapper, hits: Sequence[SearchHit]) -> None:
    shown = None
    for hit in hits:
        if hit.stage is not shown:
            shown = hit.stage
            print(stage_text(hit.stage))
        print(f"  {hit.entry.source}: {hit.entry.written}")
        if hit.pattern:
            print(f"    matches: {hit.pattern}")
        for node in () if hit.match.whole else hit.match.nodes[:_MAX_NODES_SHOWN]:
            print(f"    holds: {node}")
        if not hit.match.whole and len(hit.match.nodes) > _MAX_NODES_SHOWN:
            print(f"    and {len(hit.match.nodes) - _MAX_NODES_SHOWN} more")
        if hit.match.doubt:
            print(f"    in doubt: {hit.match.doubt}")
        for waiver in mapper.waivers(hit):
            whole = all(mapper.catalog.covers_whole(waiver, hit.entry, node) for node in hit.match.nodes)
            print(f"    {'waived' if whole else 'partly waived'}: {waiver_text(waiver, date.today())}")


def _hit_json(mapper: Mapper, hit: SearchHit) -> dict[str, object]:
    return {
        "stage": hit.stage.name,
        "shards": list(hit.stage.shard_names),
        "platform": hit.stage.platform.name,
        "gpu": hit.stage.platform.gpu,
        "sm": hit.stage.platform.sm,
        "gpus": hit.stage.gpus,
        "post_merge": hit.stage.post_merge,
        "entry": hit.entry.text,
        "file": hit.entry.source.path,
        "line": hit.entry.source.line,
        "pattern": hit.pattern or None,
        "tests": hit.match.nodes,
        "doubt": hit.match.doubt,
        "waivers": [waiver_json(waiver, date.today()) for waiver in mapper.waivers(hit)],
    }


def _print_command(mapper: Mapper, hits: Sequence[SearchHit], *, as_json: bool) -> None:
    stages = fewest_stages(mapper, hits)
    sms = {stage.platform.sm for stage in stages}
    for hit in _by_stage(hits):
        for waiver in mapper.waivers(hit) if hit.stage in stages or hit.stage.platform.sm not in sms else ():
            print_note(f"waived in {hit.stage.name}: {waiver_text(waiver, date.today())}")
    shards = [shard for stage in stages for shard in stage.shard_names]
    command = f'/bot run --stage-list "{", ".join(shards)}"' if shards else None
    if as_json:
        print_json({"command": command, "stages": shards})
    elif command:
        print(command)
