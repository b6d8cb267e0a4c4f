"""`stagebot import`: writes stages.yml from TensorRT-LLM's Jenkins pipeline."""

from collections.abc import Sequence
from pathlib import Path

from bot.cli.common.arguments import new_parser
from bot.cli.common.output import print_findings, print_note
from bot.cli.common.working_tree import save_file, working_tree
from bot.replies.markup import count
from pipelines.catalog.formats.stage_table import parse_table
from pipelines.catalog.load import STAGE_TABLE, UPSTREAM_PIPELINE
from pipelines.catalog.trtllm.importer import load_upstream_table
from pipelines.catalog.trtllm.leftovers import not_carried_over
from pipelines.catalog.trtllm.stage_table_writer import table_text
from pipelines.errors import InputError


def main(argv: Sequence[str]) -> int:
    parser = new_parser("import")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help=f"default: the checkout's {STAGE_TABLE}; `-` prints it"
    )
    parser.add_argument("--force", action="store_true", help="replace a file that is already there")
    args = parser.parse_args(argv)
    files = working_tree(args.repo_root)
    if (imported := load_upstream_table(files)) is None:
        raise InputError(
            f"{files.root} has no {UPSTREAM_PIPELINE}; give a TensorRT-LLM checkout as --repo-root"
        )
    table, findings = imported
    print_findings(findings)
    leftovers = not_carried_over(files, table)
    print_note("\n- ".join(["not carried over:", *leftovers]))
    text = table_text(table, [*(f"{one.source}: {one.message}" for one in findings), *leftovers])
    if args.output == Path("-"):
        print(text, end="")
        return 0
    output = args.output or files.root / STAGE_TABLE
    if output.exists() and not args.force:
        raise InputError(f"{output} is already there; give --force to replace it, or another --output")
    save_file(output, text.encode())
    print_note(f"wrote {count(len(table.stages), 'stage')} to {output}")
    # TensorRT-LLM accepts some rows that stages.yml does not. Parsing the result reports them right away.
    parse_table(text, str(output))
    return 0
