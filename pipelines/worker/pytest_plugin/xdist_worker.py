"""The plugin that each xdist worker loads. It registers the plugins that collect, run and report tests."""

import json
import sys
from collections.abc import Callable, Generator
from typing import Any

import pytest

from ..protocol.codec import from_plain
from ..protocol.pytest_messages import Event, Finished, PytestRequest, TimerSet
from .collection import CollectionPlugin
from .observing import ObservingPlugin
from .process_setup import OptionsPlugin, prepare_process
from .run_loop import RunLoopPlugin


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """This is the earliest hook, so the plugins come before all conftest files, as they do without xdist."""
    text, worker, count, events = sys.modules[__name__.rsplit(".", 2)[0]].handover
    request = from_plain(PytestRequest, json.loads(text))
    send = prepare_process(request, events.send, worker)
    collection = CollectionPlugin(request, send, worker_count=count)
    run_loop = RunLoopPlugin(request, collection, send, worker=worker)
    others = (OptionsPlugin(request), ObservingPlugin(request), _Ending(run_loop, send))
    for plugin in (collection, collection.filters, collection.search_path, run_loop, *others):
        pluginmanager.register(plugin)


class _Ending:
    """Tells the supervisor how a worker may end, since it sees neither the worker's exit nor its output."""

    def __init__(self, run_loop: RunLoopPlugin, send: Callable[[Event], None]):
        self._run_loop = run_loop
        self._send = send

    @pytest.hookimpl(optionalhook=True, wrapper=True)
    def pytest_timeout_set_timer(self, settings: Any) -> Generator[None, object, object]:
        self._send(TimerSet(seconds=settings.timeout))
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        self._send(Finished(reason=self._run_loop.stop_reason))
