"""The start of a pytest process. pytest and the worker are loaded before the checkout can be imported."""

import faulthandler
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from ..protocol.codec import from_plain
from ..protocol.pytest_messages import Event, Finished, Request, encode_event
from .collection import Collection
from .imports import lead_with_checkout
from .observer import Observer
from .process_health import volunteer_for_oom_killer


def run_session(request_file: Path, descriptor: int) -> int:
    """Run pytest on the request, writing events to `descriptor`. Failed tests leave the status 0."""
    request = from_plain(Request, json.loads(request_file.read_text(encoding="utf-8")))
    os.set_inheritable(descriptor, False)
    # Held here, since a fixture of wide scope may patch them.
    getpid, write, pid = os.getpid, os.write, os.getpid()

    def send(event: Event) -> None:
        # A test's forked child that returns into pytest would run, and report, all the other tests again.
        if getpid() != pid:
            os._exit(0)
        data = memoryview(encode_event(event))
        while data:
            data = data[write(descriptor, data) :]

    # The copy of standard error goes to the log even while pytest captures the original.
    faulthandler.register(signal.SIGUSR2, os.dup(2), chain=True)
    volunteer_for_oom_killer()
    lead_with_checkout(request)
    collection = Collection(request, send)
    verbosity = ["-vv", "--durations=0"] if request.detailed_log else ["-v"]
    arguments = [*request.arguments, *verbosity, "--color=no", *collection.paths]
    sys.argv = ["pytest", *arguments]
    observer = Observer(request, collection, send)
    status = pytest.main(arguments, plugins=[collection, collection.filters, observer])
    send(Finished(reason=observer.stop_reason))
    return 0 if status == pytest.ExitCode.NO_TESTS_COLLECTED else status
