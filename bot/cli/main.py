"""Sends a command line to its command. Each is imported only when called, so the light ones start fast."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from bot.cli import catalog
from bot.store.errors import StoreUnavailable
from pipelines.errors import InputError
from pipelines.suggest import nearest

# Each has a module of its name in this package, with a `main(arguments)`.
_OWN_MODULES = {
    "serve": "Run the service that answers GitHub's webhooks.",
    "doctor": "Check the settings, database, git, GPUs, GitHub and the executor.",
    "admin": "List the queue, kill or rerun a pipeline, exclude a node, pause a platform.",
    "jenkins": "Create or update the Jenkins job.",
    "invalidate": "Void stored results by platform, node or time.",
}
TERMINAL_ONLY = {
    name: f"{text[0].upper()}{text[1:]}." for name, text in catalog.SUMMARIES.items()
} | _OWN_MODULES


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
    if name in catalog.SUMMARIES:
        return catalog.main(name, arguments[1:])
    if name in _OWN_MODULES:
        status: int = import_module(f"bot.cli.{name}").main(arguments[1:])
        return status
    if name == "--version":
        from importlib.metadata import version

        print(f"stagebot {version('stagebot')}")
        return 0
    return _pull_request_command(arguments)


def _pull_request_command(arguments: list[str]) -> int:
    from bot.commands.definitions import DEFINITIONS
    from bot.commands.mistakes import Mistake
    from bot.commands.model import Help
    from bot.commands.parsing import parse_arguments
    from bot.replies import refusals
    from bot.replies.help import terminal_help
    from bot.replies.voice import Voice

    try:
        command, options = parse_arguments(arguments)
    except Mistake as mistake:
        if mistake.kind == "unknown_command":
            mistake.likely = (
                nearest(mistake.word, [*DEFINITIONS, *TERMINAL_ONLY], cutoff=0.7) or mistake.likely
            )
        raise InputError(refusals.mistake(Voice(terminal=True), mistake)) from None
    if isinstance(command, Help):
        if arguments[1:2] and arguments[1] in TERMINAL_ONLY:
            return _dispatch([arguments[1], "--help"])
        print(terminal_help(command.topic, TERMINAL_ONLY))
        return 0

    # The libraries make a great many objects and no garbage. Looking for some, now and at exit, takes time.
    gc.disable()
    atexit.register(gc.freeze)
    from bot.cli.terminal import obey

    gc.freeze()
    gc.enable()
    return obey(arguments, command, options)
