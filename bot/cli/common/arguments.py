"""Command line options that several commands share."""

import argparse
from pathlib import Path

from bot.cli.command_table import SUMMARIES


def new_parser(command: str, description: str = "") -> argparse.ArgumentParser:
    """Return a parser that already has `--repo-root`."""
    parser = argparse.ArgumentParser(
        prog=f"stagebot {command}", description=description or SUMMARIES[command]
    )
    parser.add_argument(
        "--repo-root",
        type=Path,
        metavar="FOLDER",
        help="the repository, which may be a TensorRT-LLM checkout (default: the current one)",
    )
    return parser


def sm_number(text: str) -> int:
    """Parse `90`, `sm90`, `SM_90` or `9.0`."""
    digits = text.lower().removeprefix("sm").removeprefix("_").replace(".", "", 1)
    if not (digits.isascii() and digits.isdigit() and len(digits) in (2, 3)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an SM, such as 90 or sm120")
    return int(digits)
