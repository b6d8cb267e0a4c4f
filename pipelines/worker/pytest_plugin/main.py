"""The entry point of a pytest process. It loads pytest and the worker before any code of the checkout."""

import faulthandler
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from ..protocol.codec import from_plain
from ..protocol.pytest_messages import Event, Finished, PytestRequest, encode_event
from .collection import CollectionPlugin
from .failure_causes import volunteer_for_oom_killer
from .import_path import put_checkout_first
from .run_loop import RunLoopPlugin


def run_session(request_file: Path, descriptor: int) -> int:
    """Run pytest, and write events to `descriptor`. Failed tests do not change the exit status."""
    request = from_plain(PytestRequest, json.loads(request_file.read_text(encoding="utf-8")))
    os.set_inheritable(descriptor, False)
    # Keep references, since a module or session fixture may patch these functions.
    getpid, write, pid = os.getpid, os.write, os.getpid()

    def send(event: Event) -> None:
        # A test's forked child that returns into pytest would run, and report, all the other tests again.
        if getpid() != pid:
            os._exit(0)
        data = memoryview(encode_event(event))
        while data:
            data = data[write(descriptor, data) :]

    # Dump stacks to a duplicate of stderr, which reaches the log even while pytest captures output.
    faulthandler.register(signal.SIGUSR2, os.dup(2), chain=True)
    volunteer_for_oom_killer()
    put_checkout_first(request)
    collection = CollectionPlugin(request, send)
    verbosity = ["-vv", "--durations=0"] if request.detailed_log else ["-v"]
    arguments = [*request.arguments, *verbosity, "--color=no", *collection.paths]
    sys.argv = ["pytest", *arguments]
    run_loop = RunLoopPlugin(request, collection, send)
    status = pytest.main(arguments, plugins=[collection, collection.filters, run_loop])
    send(Finished(reason=run_loop.stop_reason))
    return 0 if status == pytest.ExitCode.NO_TESTS_COLLECTED else status
