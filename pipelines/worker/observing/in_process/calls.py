"""Logs the modules whose functions run, to check the `inputs` rules."""

from __future__ import annotations

import functools
import sys

from .callers import frames
from .observer import LATER_TESTS
from .paths import Real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

    from .observer import Observer

_CO_OPTIMIZED = 1
_OWN_FOLDER = __file__.rpartition("/")[0]


class Calls:
    def __init__(self, observer: Observer):
        self._observer = observer
        self._watched: set[str] = set()
        # The functions that have run since the test file changed, by `id`.
        self._ran: dict[int, CodeType] = {}
        self._cached: set[CodeType | None] = set()
        self._note_cached_functions()
        self._monitoring: Any = getattr(sys, "monitoring", None)
        if self._monitoring is None:
            import threading

            threading.setprofile(self._profile)
            sys.setprofile(self._profile)
            return
        # The other tool ids are reserved for debuggers, coverage and profilers.
        self._tool = 4 if self._monitoring.get_tool(4) is None else 3
        if self._monitoring.get_tool(self._tool) is None:
            self._monitoring.use_tool_id(self._tool, "stagebot")
        else:
            observer.log("incomplete", "other tools use all of sys.monitoring")
        events = (self._monitoring.events.PY_START, self._monitoring.events.PY_RESUME)
        self._events = sum(events)
        for event in events:
            self._monitoring.register_callback(self._tool, event, self._started)

    def watch(self, code: CodeType) -> None:
        self._watched.add(code.co_filename)
        for inner in code.co_consts if self._monitoring else ():
            if isinstance(inner, type(code)):
                self._monitoring.set_local_events(self._tool, inner, self._events)
                self.watch(inner)

    def restart(self) -> None:
        """Report each function once more. Monitoring's own restart would disturb coverage.py."""
        ran, self._ran = self._ran, {}
        if self._monitoring:
            for code in list(ran.values()):
                self._monitoring.set_local_events(self._tool, code, 0)
                self._monitoring.set_local_events(self._tool, code, self._events)
        elif sys.getprofile() != self._profile:
            # A RecursionError removes the function, as does another profiler.
            self._observer.log("incomplete", "a test stopped the tracing of calls")

    def inspected(self, frame: FrameType | None, function: Any, name: str) -> None:
        """A compiler such as torch.compile reads a function's code instead of running it."""
        caller = frame.f_code.co_filename if frame else ""
        is_library = (
            "-packages/" in caller and "/_pytest/" not in caller and not caller.startswith(_OWN_FOLDER)
        )
        if is_library and type(function) is type(frames):
            self._log_once(function.__code__, frame)

    def _note_cached_functions(self) -> None:
        update_wrapper = functools.update_wrapper

        @functools.wraps(update_wrapper)
        def update(wrapper: Any, wrapped: Any, *arguments: Any, **options: Any) -> Any:
            if type(wrapper).__name__ == "_lru_cache_wrapper":
                self._cached.add(getattr(wrapped, "__code__", None))
            return update_wrapper(wrapper, wrapped, *arguments, **options)

        # `functools.cache` calls this.
        vars(functools)["update_wrapper"] = update

    def _started(self, code: CodeType, offset: int) -> object:
        return self._monitoring.DISABLE if self._log(code, Real.frame().f_back) else None

    def _profile(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "call":
            self._log_once(frame.f_code, frame)

    def _log_once(self, code: CodeType, frame: FrameType | None) -> None:
        if code.co_filename in self._watched and id(code) not in self._ran:
            self._log(code, frame)

    def _log(self, code: CodeType, frame: FrameType | None) -> bool:
        """Log a call and return True, unless it is part of the module's own import."""
        observer = self._observer
        file, owner = observer.file_of(code.co_filename) or "", observer.current
        if not code.co_flags & _CO_OPTIMIZED:
            return False
        for holder, caller in observer.own_frames(frame):
            imports = caller.f_code.co_name == "<module>" and caller.f_globals.get("__name__") != "__main__"
            if imports and holder == file:
                return False
            # Later tests use what an import or a cached function computed, without running it again.
            if imports or caller.f_code in self._cached:
                owner = holder if observer.is_test(holder) and owner != LATER_TESTS else LATER_TESTS
            if imports:
                break
        observer.log("called", file, owner)
        self._ran[id(code)] = code
        return True
