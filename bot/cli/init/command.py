"""`stagebot init`: writes a first `test_lists/` from the repository's tests and this machine's GPUs."""

import argparse
import glob
import itertools
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from bot.cli.common.arguments import new_parser
from bot.cli.common.output import print_note
from bot.cli.common.working_tree import DiskFiles, save_file, working_tree
from bot.cli.init.find_tests import FoundTests, find_tests, find_with_best_python
from bot.cli.init.ignored_files import files_to_borrow
from bot.replies.markup import count
from pipelines.catalog.formats.starter_files import WAIVERS_TEXT, StarterFiles
from pipelines.catalog.load import OUR_FOLDER, STAGE_TABLE, UPSTREAM_PIPELINE, load_lists, waiver_path
from pipelines.errors import InputError
from pipelines.git import Git
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.workspace.visible_gpus import visible_gpus

_MAX_FAILURES = 5
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "pytest.toml", "tox.ini")


def main(argv: Sequence[str]) -> int:
    parser = new_parser("init")
    parser.add_argument(
        "--python",
        metavar="PATH",
        help="the tests' interpreter (default: the active environment's, or the one in the repository)",
    )
    parser.add_argument("--setup", metavar="COMMAND", help="a shell command that each job runs first")
    args = parser.parse_args(argv)
    files = DiskFiles(working_tree(args.repo_root).root.resolve())
    root = files.root
    _require_no_table(root)
    project = root if args.repo_root else _project_folder(root)
    found, python = _find_tests(root, project, args)
    if not (found.tests or found.failures or args.setup):
        raise InputError(f"pytest finds no test in {project}; write one, or give --repo-root")

    borrow, unborrowed = files_to_borrow(root, found)
    if args.setup:
        # Assume that the set-up builds these files. It might skip the build if they were already there.
        borrow, unborrowed = [], [*borrow, *unborrowed]
    starter = StarterFiles(
        list_name=_free_list_name(files),
        targets=_targets(root, found),
        gpus=_gpus(),
        python=python,
        setup=args.setup,
        borrow=borrow,
    )
    texts = {
        f"{OUR_FOLDER}/test-db/{starter.list_name}.yml": starter.list_text(),
        waiver_path(files): WAIVERS_TEXT,
        # Written last, because `init` refuses to run again once the table exists.
        STAGE_TABLE: starter.table_text(),
    }
    for path, text in texts.items():
        if not os.path.lexists(root / path):
            save_file(root / path, os.fsencode(text))
            print(f"Wrote {os.path.relpath(root / path)}")
    warnings = _warnings(starter, found, root, unborrowed)
    print(*_summary(starter, found), *warnings, "", _next_step(root), sep="\n")
    return 0


def _require_no_table(root: Path) -> None:
    if os.path.lexists(root / STAGE_TABLE):
        raise InputError(f"{root / STAGE_TABLE} already exists, so nothing was written; next: `stagebot run`")
    if (root / UPSTREAM_PIPELINE).exists():
        raise InputError(
            f"{root} has TensorRT-LLM's {UPSTREAM_PIPELINE}; `stagebot import` writes a table from that"
        )


def _project_folder(root: Path) -> Path:
    """Return the outermost Python project between the root and the current folder; by default, the root."""
    here = Path.cwd()
    marked = [f for f in (here, *here.parents) if any(os.path.lexists(f / name) for name in _PROJECT_FILES)]
    if marked and root not in marked and not (root / ".git").exists():
        raise InputError(
            f"{root} seems to be part of the project in {marked[0]}; run this there, or give --repo-root"
        )
    return next((folder for folder in reversed(marked) if folder.is_relative_to(root)), root)


def _find_tests(root: Path, project: Path, args: argparse.Namespace) -> tuple[FoundTests, str | None]:
    """Return the collected tests, and the value for `python` in the stage table."""
    if args.python is None:
        found, reasons = find_with_best_python(root, project)
        for reason in reasons:
            print_note(f"Passed over: {reason}")
        own = found.environment == Path(sys.prefix)
        return found, None if own else _from_root(found.python, root)
    named = shutil.which(args.python) or shutil.which(root / args.python)
    if named is None and args.setup and os.sep in args.python:
        # The set-up will create that interpreter, so use stagebot's own just to locate the tests.
        return find_tests(root, project, Path(sys.executable)), _from_root(root / args.python, root)
    if named is None:
        raise InputError(f"--python {args.python}: there is no such program")
    found = find_tests(root, project, Path(named).absolute())
    return found, _from_root(found.python, root)


def _from_root(python: Path, root: Path) -> str:
    # Resolve only the folder: a venv's python is a symlink to an interpreter without the venv's packages.
    place = python.parent.resolve() / python.name
    return str(place.relative_to(root) if place.is_relative_to(root) else python)


def _free_list_name(files: DiskFiles) -> str:
    taken = load_lists(files)[0]
    names = (f"l0_tests_{number}".removesuffix("_1") for number in itertools.count(1))
    folder = files.root / OUR_FOLDER / "test-db"
    return next(name for name in names if name not in taken and not os.path.lexists(folder / f"{name}.yml"))


def _targets(root: Path, found: FoundTests) -> list[str]:
    """Return the paths that plain pytest searches, so that test files added later are run too."""
    places = (
        os.path.relpath(found.project / place, root)
        for named in found.named_paths
        for place in sorted(glob.iglob(named, root_dir=found.project, recursive=True))  # noqa: PTH207
    )
    # Leave out empty folders: git does not store them, so they would be missing in a job.
    targets = [
        place
        for place in dict.fromkeys(places)
        if not place.startswith("..") and ((root / place).is_file() or any((root / place).iterdir()))
    ]
    return targets or [os.path.relpath(found.project, root)]


def _gpus() -> dict[int, str]:
    try:
        return {gpu.sm: gpu.name for gpu in visible_gpus(os.environ)}
    except InfrastructureError as error:
        print_note(f"No GPU is used, since {error}")
        return {}


def _summary(starter: StarterFiles, found: FoundTests) -> Iterator[str]:
    tests = f"{count(len(found.tests), 'test')} in {count(len(set(found.tests)), 'file')}"
    place = "" if starter.targets == ["."] else f" under {', '.join(starter.targets)}"
    yield f"  Tests:     {tests}, and any that you add{place}"
    yield f"  Python:    {starter.python or f'{sys.executable}, which stagebot itself runs on'}"
    yield f"  Stages:    {', '.join(starter.stages)}{'' if starter.gpus else ' (no GPU was found)'}"
    if starter.borrow:
        yield f"  Borrowed:  {', '.join(starter.borrow)} (git-ignored, so taken from your working tree)"


def _warnings(
    starter: StarterFiles, found: FoundTests, root: Path, unborrowed: Sequence[str]
) -> Iterator[str]:
    if found.project != root:
        yield f"A job runs pytest from the repository's root, not from {found.project.relative_to(root)}."
    if unborrowed:
        yield f"If jobs need these git-ignored files of yours, add them to `borrow`: {', '.join(unborrowed)}"
    if starter.setup and "pip install" in starter.setup and "venv" not in starter.setup:
        yield (
            "That set-up installs into an environment that outlives the job. To give each job its own, set\n"
            "`python: .venv/bin/python` and begin the set-up with `python -m venv .venv &&`."
        )
    if starter.python and Path(starter.python).is_absolute():
        yield "This Python path works only on this machine. Use a `.venv` in the repository to share it."
    if found.parallel:
        yield "A job turns xdist's -n off. To run in parallel, give the stage `shards`."
    if found.failures:
        yield "\nNot everything can be imported here:"
        for name, error in list(found.failures.items())[:_MAX_FAILURES]:
            yield f"  {name}: {error}"
        if len(found.failures) > _MAX_FAILURES:
            yield f"  and {len(found.failures) - _MAX_FAILURES} more"
        yield (
            "That is as it should be if the set-up provides what is missing."
            if starter.setup
            else f"Install what is missing, or set `python` or `setup` in {STAGE_TABLE}."
        )


def _next_step(root: Path) -> str:
    is_repository = (root / ".git").exists()
    if is_repository and Git(root).resolve("HEAD"):
        return f"Next: stagebot run\nThen commit {OUR_FOLDER}/."
    return (
        f"Next: {'' if is_repository else 'git init && '}stagebot run\n"
        "Then make a first commit: a failure's cause is found by comparing with it."
    )
