"""The entry point: hands the command line to its command, and turns errors into an exit status."""

import gc
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from bot.cli.command_table import COMMANDS, SUMMARIES
from bot.cli.common.output import MarkdownError
from bot.commands.commands_and_flags import DEFINITIONS
from bot.commands.errors import CommandError
from bot.commands.model import HelpCommand
from bot.commands.parsing import parse_arguments
from bot.redaction import redacted
from bot.replies import refusals
from bot.replies.help import terminal_help
from bot.replies.opening_lines import ReplyStyle
from bot.settings import home_problem, load_settings
from bot.store.errors import StoreUnavailable
from pipelines.errors import InputError
from pipelines.suggest import nearest


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 for success, 1 for failed tests or findings, and 2 for wrong usage or configuration."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Python would report it again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, StoreUnavailable, OSError) as error:
        message = redacted(_error_message(error))
        if isinstance(error, MarkdownError) and "--json" not in arguments:
            # Imported only here, since most commands never need rich.
            import_module("bot.cli.common.rendering").print_markdown(f"stagebot: {message}", sys.stderr)
        else:
            print(f"stagebot: {message}", file=sys.stderr)
        if "--json" in arguments:
            print(json.dumps({"error": message}))
        return 2
    return status


def _error_message(error: Exception) -> str:
    """If a file in the home failed because the whole home is missing or read-only, report that instead."""
    with suppress(InputError):
        if not isinstance(error, InputError) and str(home := load_settings().home) in str(error):
            return home_problem(home) or str(error)
    return str(error)


def _load(module: str) -> ModuleType:
    """Import a command's module. Collecting garbage among imports, now or at exit, only costs time."""
    gc.disable()
    try:
        return import_module(f"bot.cli.{module}")
    finally:
        gc.freeze()
        gc.enable()


def _dispatch(arguments: list[str]) -> int:
    # Only the chosen command is imported, so that `map` does not load the web server and the database.
    name = arguments[0] if arguments else "help"
    if name in COMMANDS:
        module, _ = COMMANDS[name]
        return int(_load(module).main(arguments[1:]))
    if name == "--version":
        print(f"stagebot {version('stagebot')}")
        return 0
    try:
        command, options = parse_arguments(arguments)
    except CommandError as error:
        if error.kind == "unknown_command":
            error.likely = nearest(error.word, [*DEFINITIONS, *SUMMARIES], cutoff=0.7) or error.likely
        raise MarkdownError(refusals.mistake(ReplyStyle(terminal=True), error)) from None
    if isinstance(command, HelpCommand):
        if arguments[1:2] and arguments[1] in SUMMARIES:
            return _dispatch([arguments[1], "--help"])
        print(terminal_help(command.topic, SUMMARIES))
        return 0
    return int(_load("run.command").execute(arguments, command, options))
