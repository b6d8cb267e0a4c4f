"""`stagebot waivers`: lists the waivers, compares them with a branch's, or shows the model-by-SM matrix."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from bot.cli.common import output
from bot.cli.common.arguments import new_parser, sm_number
from bot.cli.common.working_tree import DiskFiles, open_catalog, working_tree
from bot.cli.waivers.add_remove import edit
from bot.cli.waivers.age_and_probes import WaiverHistory
from pipelines.catalog.findings import CatalogError
from pipelines.catalog.load import load_waivers
from pipelines.catalog.mapping.name_lookup import nearest_stage, stages_named
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.mapping.waiver_matrix import waiver_matrix
from pipelines.catalog.mapping.waiver_query import WaiverQuery
from pipelines.catalog.model import Stage, Waiver
from pipelines.errors import InputError
from pipelines.git import Git

_EDITS = ("add", "remove")


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("waivers")
    parser.epilog = (
        "To edit the file, see `stagebot waivers add --help` and `stagebot waivers remove --help`."
    )
    parser.add_argument("--sm", type=sm_number, help="only those in force on this SM")
    parser.add_argument("--model", help="only those that touch this model's tests")
    parser.add_argument("--stage", help="only those that touch this stage's tests")
    parser.add_argument("--test", metavar="ID", help="only those that touch this test, class, file or folder")
    parser.add_argument("--explain", action="store_true", help="say what each does, and in which stages")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--diff", metavar="REF", help="show those added, lifted or changed since this branch")
    mode.add_argument("--matrix", action="store_true", help="show how far each model is tested on each SM")
    parser.add_argument("--json", action="store_true", help="print one JSON list")
    return parser


def main(argv: Sequence[str]) -> int:
    # `add` or `remove` is the first word, or follows `--repo-root`.
    first = argv[0] if argv else ""
    index = 2 if first == "--repo-root" else int(first.startswith("--repo-root="))
    if index < len(argv) and argv[index] in _EDITS:
        return edit(argv[index], [*argv[:index], *argv[index + 1 :]])
    parser = _parser()
    args = parser.parse_args(argv)
    if args.matrix and args.test:
        parser.error("--matrix shows whole models, so it takes no --test")
    files = working_tree(args.repo_root)
    mapper = Mapper(open_catalog(files), files)
    status = output.print_findings(mapper.catalog.findings)
    if args.matrix:
        _print_matrix(mapper, args)
    elif args.diff:
        _print_diff(mapper, files, args)
    else:
        _print_list(mapper, files, args)
    return status


def _stages(mapper: Mapper, name: str | None) -> Sequence[Stage] | None:
    if name is None:
        return None
    stages = mapper.catalog.table.stages
    if not (named := stages_named(stages, name)):
        near = nearest_stage(stages, name)
        raise InputError(f"unknown stage {name!r}" + (f"; did you mean {near!r}?" if near else ""))
    return named


def _in_force(mapper: Mapper, args: argparse.Namespace) -> WaiverQuery:
    return WaiverQuery(
        mapper,
        sm=args.sm,
        model=args.model and mapper.catalog.model_named(args.model),
        stages=_stages(mapper, args.stage),
        test=args.test and mapper.relative(args.test),
    )


def _print_list(mapper: Mapper, files: DiskFiles, args: argparse.Namespace) -> None:
    today = date.today()
    in_force = _in_force(mapper, args)
    waivers = in_force.waivers()
    history = WaiverHistory(files.root, mapper.catalog.waivers, today)
    unreadable = any(finding.severity == "error" for finding in mapper.catalog.findings)
    if not waivers and not unreadable:
        output.print_note("no waiver is in force there")
    if args.json:
        output.print_json(
            [
                output.waiver_json(waiver, today)
                | {"stages": [stage.name for stage in in_force.stages_of(waiver)]}
                | history.json(waiver)
                for waiver in waivers
            ]
        )
        return
    for waiver in waivers:
        print(output.waiver_text(waiver, today) + history.summary(waiver))
        if args.explain:
            print(f"  a test that it covers {_effect(waiver)}, unless a later line covers it too")
            for stage in [*map(output.stage_text, in_force.stages_of(waiver))] or ["no stage"]:
                print(f"  in {stage}")
            for line in history.probe_lines(waiver):
                print(f"  {line}")


def _effect(waiver: Waiver) -> str:
    if waiver.error is not None:
        return f'runs, and only a failure with "{waiver.error}" is excused'
    return "is not run" if waiver.skips else "runs, and a failure is excused"


def _waivers_at(files: DiskFiles, ref: str) -> tuple[Waiver, ...]:
    git = Git(files.root)
    if git.ask("rev-parse", "--show-prefix") != "":
        raise InputError(f"--diff needs {files.root} to be the root of a git checkout")
    if (commit := git.resolve(ref)) is None:
        raise InputError(f"--diff {ref}: git knows no such branch or commit")
    waivers, findings = load_waivers(git.files(commit))
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise InputError(f"at {ref}: {CatalogError(*errors)}")
    return tuple(waivers)


def _print_diff(mapper: Mapper, files: DiskFiles, args: argparse.Namespace) -> None:
    today = date.today()
    earlier = Mapper(replace(mapper.catalog, waivers=_waivers_at(files, args.diff)), files)
    # Waivers are equal if only their reason, owner or date differs. Of equal ones, the first is kept.
    old, new = (
        {waiver: waiver for waiver in _in_force(one, args).waivers()[::-1]} for one in (earlier, mapper)
    )
    changes = [("lifted", waiver) for waiver in reversed(old) if waiver not in new]
    for waiver in reversed(new):
        if (before := old.get(waiver)) is None:
            changes.append(("added", waiver))
        elif (before.reason, before.owner, before.expires) != (waiver.reason, waiver.owner, waiver.expires):
            changes.append(("changed", waiver))
    if not changes:
        output.print_note(f"the waivers are the same as at {args.diff}")
    if args.json:
        output.print_json([{"change": kind} | output.waiver_json(waiver, today) for kind, waiver in changes])
    else:
        for kind, waiver in changes:
            print(f"{kind:8}{output.waiver_text(waiver, today)}")


def _print_matrix(mapper: Mapper, args: argparse.Namespace) -> None:
    today = date.today()
    table = mapper.catalog.table
    models = [mapper.catalog.model_named(args.model)] if args.model else list(table.models)
    stages = _stages(mapper, args.stage) or table.stages
    sms = {stage.platform.sm for stage in stages if stage.list} if args.sm is None else {args.sm}
    columns = sorted(sms, key=lambda sm: sm or 0)
    cells = waiver_matrix(mapper, models, columns, stages)
    if not models:
        output.print_note("the stage table names no models; add them under `models`")
    if args.json:
        output.print_json(
            [
                {
                    "model": cell.model,
                    "sm": cell.sm,
                    "state": cell.state,
                    "stages": [stage.name for stage in cell.stages],
                    "waivers": [output.waiver_json(waiver, today) for waiver in cell.waivers],
                }
                for cell in cells
            ]
        )
    elif models:
        rows = [["model", *("cpu" if sm is None else output.sm_name(sm) for sm in columns)]]
        rows += [[model, *(cell.state for cell in cells if cell.model == model)] for model in models]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
        for cell in cells:
            for waiver in (one for one in cell.waivers if args.explain or one.overdue(today)):
                print(f"{cell.model} on {output.sm_name(cell.sm)}: {output.waiver_text(waiver, today)}")
