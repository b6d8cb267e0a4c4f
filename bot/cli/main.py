"""Sends a command line to its command. Each is imported only when called, so the light ones start fast."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from bot.cli import COMMANDS, SUMMARIES
from bot.store.errors import StoreUnavailable
from pipelines.errors import InputError
from pipelines.suggest import nearest


def main(argv: Sequence[str] | None = None) -> int:
    """Give 0 for success, 1 for failed tests or findings, and 2 for a wrong call or configuration."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, StoreUnavailable, OSError) as error:
        _explain(error, as_json="--json" in arguments)
        return 2
    return status


def _explain(error: Exception, *, as_json: bool) -> None:
    import json

    from bot.home import home, home_problem
    from bot.redaction import redacted

    message = str(error)
    # A path in the home that cannot be used is seldom the cause itself.
    if not isinstance(error, InputError) and str(folder := home().absolute()) in message:
        message = home_problem(folder) or message
    message = redacted(message)
    print(f"stagebot: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}))


def _dispatch(arguments: list[str]) -> int:
    name = arguments[0] if arguments else "help"
    if name in COMMANDS:
        module, _ = COMMANDS[name]
        status: int = import_module(f"bot.cli.{module}").main(arguments[1:])
        return status
    if name == "--version":
        from importlib.metadata import version

        print(f"stagebot {version('stagebot')}")
        return 0
    return _pull_request_command(arguments)


def _pull_request_command(arguments: list[str]) -> int:
    from bot.commands.definitions import DEFINITIONS
    from bot.commands.mistakes import Mistake
    from bot.commands.model import HelpCommand
    from bot.commands.parsing import parse_arguments
    from bot.replies import refusals
    from bot.replies.help import terminal_help
    from bot.replies.style import ReplyStyle

    try:
        command, options = parse_arguments(arguments)
    except Mistake as mistake:
        if mistake.kind == "unknown_command":
            mistake.likely = nearest(mistake.word, [*DEFINITIONS, *SUMMARIES], cutoff=0.7) or mistake.likely
        raise InputError(refusals.mistake(ReplyStyle(terminal=True), mistake)) from None
    if isinstance(command, HelpCommand):
        if arguments[1:2] and arguments[1] in SUMMARIES:
            return _dispatch([arguments[1], "--help"])
        print(terminal_help(command.topic, SUMMARIES))
        return 0

    from bot.cli.run.command import obey

    return obey(arguments, command, options)
