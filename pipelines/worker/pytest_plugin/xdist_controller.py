"""Runs in xdist's controller: loads our plugins into each worker, and relays its events to the supervisor."""

import contextlib
import os
import threading
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

from ..protocol.codec import to_json
from ..protocol.pytest_messages import PytestRequest, WorkerDied, WorkerStarted, encode_event

_PACKAGE = __name__.rsplit(".", 2)[0]
# It runs in each worker before pytest does. Like `start.py`, it loads this package from its own folder.
_BOOTSTRAP = """
import os, sys, types
name, folder, handover = channel.receive()
package = sys.modules[name] = types.ModuleType(name)
package.__path__, package.handover = [folder], handover
channel.send(os.getpid())
"""
# A dead worker's last events arrive at once. But its channel never closes if a child still holds the pipe.
_DRAIN_SECONDS = 5


class XdistControllerPlugin:
    """`replaces` are the plugins that collect and run tests. A controller does neither."""

    def __init__(self, request: PytestRequest, write: Callable[[bytes], None], *, replaces: Sequence[object]):
        self._request = request
        self._write = write
        self._replaces = replaces
        self._count = 0
        self._nodes: list[Any] = []
        # By gateway, the thread that waits for its worker to die.
        self._watchers: dict[Any, threading.Thread] = {}
        self._reported_failures = 0
        self._finishing = False

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[Any]) -> None:
        if config.option.dist == "each":
            raise pytest.UsageError("`--dist each` is not supported: a test has one result in a stage")
        if not all(spec.popen and not spec.chdir and not spec.via for spec in specs):
            raise pytest.UsageError("xdist's workers must run in the job's checkout: use `-n`, not `--tx`")
        for plugin in self._replaces:
            config.pluginmanager.unregister(plugin)
        # xdist starts each worker with these arguments.
        arguments = (*config.invocation_params.args, "-p", f"{__package__}.xdist_worker")
        config.invocation_params = replace(config.invocation_params, args=arguments)
        self._count = len(specs)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        worker, drained = len(self._watchers), threading.Event()
        events = gateway.newchannel()
        events.setcallback(lambda line: self._write(line) if line else drained.set(), endmarker=b"")
        bootstrap = gateway.remote_exec(_BOOTSTRAP)
        handover = (to_json(self._request), worker, self._count, events)
        bootstrap.send((_PACKAGE, str(Path(__file__).parents[1]), handover))
        pid = bootstrap.receive()
        bootstrap.waitclose()
        self._write(encode_event(WorkerStarted(pid=pid), worker))
        self._watchers[gateway] = threading.Thread(
            target=self._watch, args=(worker, pid, drained), daemon=True
        )
        self._watchers[gateway].start()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._nodes.append(node)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> object:
        """With a schedule, each worker collects only its own tests, and so must run all that it has."""
        return (
            import_module("xdist.scheduler").EachScheduling(config, log) if self._request.schedule else None
        )

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error is None:
            return
        self._stop_scheduling()
        # A worker that has sent its output is still alive.
        if not hasattr(node, "workeroutput"):
            self._watchers[node.gateway].join(_DRAIN_SECONDS)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        # Count before the other hooks run: if one of them fails a test, its worker has not reported that.
        self._reported_failures += report.failed and not hasattr(report, "wasxfail")
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._reported_failures += report.failed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self._finishing = True
            if self._watchers:
                # Subtract the reported failures, so that a non-zero exit status means an unreported one.
                session.testsfailed = max(0, session.testsfailed - self._reported_failures)

    def _watch(self, worker: int, pid: int, drained: threading.Event) -> None:
        with contextlib.suppress(ChildProcessError):
            # WNOWAIT leaves the process for xdist to reap.
            ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            if ended is None or self._finishing:
                return
            self._stop_scheduling()
            drained.wait(_DRAIN_SECONDS)
            died = WorkerDied(code=ended.si_status, by_signal=ended.si_code != os.CLD_EXITED)
            self._write(encode_event(died, worker))

    def _stop_scheduling(self) -> None:
        """Let the workers finish the tests that they have. Some schedulers would repeat a crashed test."""
        for node in self._nodes:
            if hasattr(node, "channel"):
                node.shutdown()
