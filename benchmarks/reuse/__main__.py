"""What reuse saves on a repository's history, whether it hides a failure, and what it adds to a job's time.

Run `python -m benchmarks.reuse REPOSITORY --python PYTHON`. PYTHON needs pytest and whatever the tests of
the replayed commits import. The exit status is 1 after a missed failure or a missed target.
With --overhead, the words after `--` go to `stagebot run`, as in `-- --stage-list "H100-*"`.
"""

import argparse
import contextlib
import math
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.reuse import history, mutants, overhead
from benchmarks.reuse.commands import git
from benchmarks.reuse.plain_pytest import PlainPytest
from benchmarks.reuse.stagebot import Clone


def main() -> int:
    args = _arguments(sys.argv[1:])
    with (
        contextlib.nullcontext(args.keep)
        if args.keep
        else tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    ) as folder:
        scratch = Path(folder).resolve()
        scratch.mkdir(parents=True, exist_ok=True)
        met = _overhead(args, scratch) if args.overhead else _history_and_mutants(args, scratch)
    return 0 if met else 1


def _history_and_mutants(args: argparse.Namespace, scratch: Path) -> bool:
    newest, met = _newest(args), True
    for part in [args.only] if args.only else ["history", "mutants"]:
        clone = Clone(args.repository, scratch / part, args.python, args.setup)
        pytest = PlainPytest(clone.root, args.python, args.setup, args.cache or scratch / "cache")
        if part == "history":
            met &= history.replay(clone, pytest, newest, args.commits, args.timeout, args.target)
        else:
            met &= mutants.break_files(clone, pytest, newest, args.mutants, args.seed, args.timeout)
    return met


def _overhead(args: argparse.Namespace, scratch: Path) -> bool:
    root = args.repository
    if not args.own_table:
        clone, newest = Clone(root, scratch, args.python, args.setup), _newest(args)
        clone.start_at(newest)
        clone.write_lists(newest, args.timeout)
        clone.push(newest)
        root = clone.root
    return overhead.compare(root, scratch, args.baseline, args.rounds, args.flags, args.target)


def _newest(args: argparse.Namespace) -> str:
    return git(args.repository, "rev-parse", "--verify", f"{args.revision}^{{commit}}")


def _arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reuse", description=__doc__)
    add = parser.add_argument
    add("repository", type=lambda text: Path(text).resolve(), help="a checkout or a bare repository")
    add("--python", type=_program, help="the tests' interpreter")
    add("--setup", metavar="COMMAND", help="a shell command to run in each checkout before its tests")
    add("--revision", default="HEAD", help="the newest commit (default: HEAD)")
    add("--only", choices=("history", "mutants"))
    add("--commits", type=_positive, default=100, help="how many first-parent commits (default: 100)")
    add("--mutants", type=_positive, default=50, help="how many files to break (default: 50)")
    add("--seed", type=int, default=0)
    add("--target", type=float, default=math.inf, help="the highest share, or ratio with --overhead")
    add("--timeout", type=float, default=1800, metavar="SECONDS", help="for one commit (default: 1800)")
    add("--cache", type=Path, metavar="FOLDER", help="keep plain pytest's results here")
    add(
        "--keep", type=Path, metavar="FOLDER", help="leave the clones and stagebot's homes in this new folder"
    )
    add("--overhead", action="store_true", help="only compare the jobs' time with that of --baseline")
    add("--baseline", metavar="CHECKOUT_OR_REVISION", help="a stagebot that does not observe inputs")
    add("--rounds", type=_positive, default=5, help="for --overhead, after one to warm up (default: 5)")
    add("--own-table", action="store_true", help="for --overhead, run the checkout's own stages in place")
    end = words.index("--") if "--" in words else len(words)
    args = parser.parse_args(words[:end])
    args.flags = words[end + 1 :]
    if args.overhead != bool(args.baseline):
        parser.error("--overhead and --baseline go together")
    if (args.own_table or args.flags) and not args.overhead:
        parser.error("--own-table and words after `--` need --overhead")
    if not (args.python or args.own_table):
        parser.error("--python is required")
    if args.keep and args.keep.exists():
        parser.error(f"--keep {args.keep}: it exists already")
    return args


def _program(text: str) -> Path:
    if (found := shutil.which(text)) is None:
        raise argparse.ArgumentTypeError(f"there is no program {text}")
    # Not resolved: a virtual environment's python is a link to one without its packages.
    return Path(found).absolute()


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
