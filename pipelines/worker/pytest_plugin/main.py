"""The entry point of a pytest process. It loads pytest and the worker before any code of the checkout."""

import json
import os
import sys
import threading
from pathlib import Path

import pytest

from ..protocol.codec import from_plain
from ..protocol.pytest_messages import Finished, PytestRequest
from .collection import CollectionPlugin
from .observing import ObservingPlugin
from .process_setup import OptionsPlugin, prepare_process
from .run_loop import RunLoopPlugin
from .xdist_controller import XdistControllerPlugin


def run_session(request_file: Path, descriptor: int) -> int:
    """Run pytest, and write events to `descriptor`. Failed tests do not change the exit status."""
    request = from_plain(PytestRequest, json.loads(request_file.read_text(encoding="utf-8")))
    os.set_inheritable(descriptor, False)
    # Keep a reference, since a module or session fixture may patch the function.
    write_some, lock = os.write, threading.Lock()

    def write(line: bytes) -> None:
        # Under xdist, each worker's events arrive on a thread of their own.
        with lock:
            data = memoryview(line)
            while data:
                data = data[write_some(descriptor, data) :]

    send = prepare_process(request, write)
    collection = CollectionPlugin(request, send)
    verbosity = ["-vv", "--durations=0"] if request.detailed_log else ["-v"]
    arguments = [*request.arguments, *verbosity, "--color=no", *collection.paths]
    sys.argv = ["pytest", *arguments]
    run_loop = RunLoopPlugin(request, collection, send)
    plugins: list[object] = [collection, collection.filters, collection.search_path, run_loop]
    if request.asks_for_xdist:
        plugins.append(XdistControllerPlugin(request, write, replaces=tuple(plugins)))
    status = pytest.main(arguments, plugins=[*plugins, OptionsPlugin(request), ObservingPlugin(request)])
    send(Finished(reason=run_loop.stop_reason))
    return 0 if status == pytest.ExitCode.NO_TESTS_COLLECTED else status


# CPython keeps frames in chunks of 16 KiB, and maps a new one for every call that crosses a chunk's end. The
# observer's frames moved that end into a loop of torch's import, which then took a second longer. A frame of
# just over 512 KiB gets a chunk of 1 MiB, whose other half holds all the calls below it.
run_session.__code__ = run_session.__code__.replace(co_stacksize=2**16)
