"""Prepares a process that runs tests: the one that the supervisor starts, or one of xdist's workers."""

import faulthandler
import os
import signal
from collections.abc import Callable, Generator

import pytest

from ..protocol.pytest_messages import MAIN, Event, PytestRequest, encode_event
from .failure_causes import volunteer_for_oom_killer
from .import_path import put_checkout_first

# Options that would skip tests or wait for input.
_OVERRIDDEN_OPTIONS: dict[str, object] = {
    "maxfail": 0,
    "collectonly": False,
    "setuponly": False,
    "setupplan": False,
    "lf": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "usepdb": False,
    "trace": False,
    "looponfail": False,
    "continue_on_collection_errors": True,
}
_WITHOUT_XDIST: dict[str, object] = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}


def prepare_process(
    request: PytestRequest, write: Callable[[bytes], object], worker: int = MAIN
) -> Callable[[Event], None]:
    """Return the function that sends an event to the supervisor, through `write`."""
    # Keep a reference, since a module or session fixture may patch the function.
    getpid, pid = os.getpid, os.getpid()

    def send(event: Event) -> None:
        # A test's forked child that returns into pytest would run, and report, all the other tests again.
        if getpid() != pid:
            os._exit(0)
        write(encode_event(event, worker))

    # Dump stacks to a duplicate of stderr, which reaches the log even while pytest captures output.
    faulthandler.register(signal.SIGUSR2, os.dup(2), chain=True)
    volunteer_for_oom_killer()
    put_checkout_first(request)
    return send


class OptionsPlugin:
    """Overrides options from `addopts` and `args`. Only `args` or an entry's options can turn xdist on."""

    def __init__(self, request: PytestRequest):
        # After a crash the supervisor starts the remaining tests, so xdist must not replace the worker.
        with_xdist = {"maxworkerrestart": "0", **({"maxprocesses": 1} if request.alone else {})}
        self._options = _OVERRIDDEN_OPTIONS | (with_xdist if request.asks_for_xdist else _WITHOUT_XDIST)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        for name, value in self._options.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        return (yield)
