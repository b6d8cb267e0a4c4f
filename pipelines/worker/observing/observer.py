"""Logs what one Python process reads: files, folders, variables and modules.

A copy of this file runs at the start of every Python process of a job. So it imports only what Python has
loaded by then, and it works on Python 3.8. `recorder.py` reads the log.
"""

# ruff: noqa: PTH208, PTH109, PTH110, PTH120

from __future__ import annotations

import os
import stat
import sys
from os import O_APPEND, O_EXCL, O_TRUNC, O_WRONLY, close, fsdecode, fsencode, getcwd, listdir, write
from os import open as open_descriptor
from os.path import normpath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType, FrameType
    from typing import Any

# pytest leaves this file's frames out of tracebacks.
__tracebackhide__ = True

# The workspace's folder for observations. It lies beside the checkout.
OBSERVATIONS = "observations"
# What that folder holds. The last three are switches, which are on if they exist.
LOG, MARKS, WATCH_OUTSIDE, MONITOR_CALLS, PROFILE_CALLS = "log", "marks", "outside", "monitor", "profile"
# Whom an input is charged to, apart from a test file's path: all later tests, or those that are running.
LATER_TESTS, RUNNING_TESTS = "", "*"
ABSENT = "absent"

# The standard library's functions that use `stat` only to learn what is at a path.
_EXISTENCE_CHECKS = frozenset(
    "exists lexists isfile isdir islink ismount is_file is_dir is_symlink realpath _joinrealpath resolve "  # noqa: SIM905
    "samefile _access_check".split()
)
_STANDARD_LIBRARY = (os.path.dirname(stat.__file__) + "/", "<frozen ")
_CO_OPTIMIZED = 1
_real_stat = getattr(os.stat, "__wrapped__", os.stat)


def install(folder: str) -> Observer:
    """Start logging to `folder`, unless this process does already."""
    observers: dict[str, Observer] = vars(sys).setdefault("_stagebot_observers", {})
    if folder not in observers:
        observers[folder] = Observer(folder)
        observers[folder].start()
    return observers[folder]


def is_test_file(path: str) -> bool:
    """Go by pytest's default names."""
    name = path.rpartition("/")[2]
    return name.endswith("_test.py") or (name.startswith("test_") and name.endswith(".py"))


def outside_state(path: str) -> str:
    """Describe a file by its size and time. If `path` ends in a slash, describe a folder by its names."""
    try:
        if path.endswith("/"):
            # Python adds that folder whenever it likes. No module with a hash function is loaded yet.
            names = sorted(set(listdir(fsencode(path))) - {b"__pycache__"})
            return f"{len(names)} {int.from_bytes(b'/'.join(names), 'big') % (2**61 - 1)}"
        status = _real_stat(path)
    except (OSError, ValueError):
        return ABSENT
    if stat.S_ISREG(status.st_mode):
        return f"{status.st_size} {status.st_mtime_ns}"
    return "folder" if stat.S_ISDIR(status.st_mode) else "special"


class Observer:
    """A line of the log has a kind, a value and a detail. Paths in the checkout are relative to it."""

    def __init__(self, folder: str):
        self._folder = folder
        self._log = f"{folder}/{LOG}"
        self._workspace = os.path.dirname(folder) + "/"
        self._checkout = self._workspace + "checkout/"
        self._outside = os.path.exists(f"{folder}/{WATCH_OUTSIDE}")
        self._logged: set[tuple[str, str, str]] = set()
        self._looked_at: set[str] = set()
        # The pytest plugin sets these: the test file that is being collected or run, and all that are named.
        self.current = RUNNING_TESTS
        self.test_files: set[str] = set()
        # By module name, the test files that have been imported.
        self.loaded_tests: dict[str, list[str]] = {}
        self.calls: _Calls | None = None
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "exec": self._execute,
            "import": self._load_extension,
            "os.mkdir": self._make_folder,
            "os.rename": lambda frame, source, target, *_: self._saw("written", target, frame),
            "sqlite3.connect": lambda frame, path: self._saw("read", path, frame),
            "ctypes.dlopen": lambda frame, path: self._saw("library", path, frame),
            "ctypes.dlsym": self._call_native,
            "subprocess.Popen": self._start_program,
            "os.posix_spawn": self._start_program,
            "os.exec": self._start_program,
            "os.system": lambda frame, command: self._start_program(frame, "sh", ["sh", "-c", command]),
        }

    def start(self) -> None:
        self.log("python", "\n".join(getattr(sys, "orig_argv", ["", "?"])[1:]).replace("\0", ""))
        for place, finder in sys.path_importer_cache.items():
            # Python listed these before this file ran.
            if f"{place}/".startswith(self._checkout) and getattr(finder, "_path_mtime", -1) != -1:
                self._write("expected", f"{place}/")
        monitors = sys.version_info >= (3, 12) and os.path.exists(f"{self._folder}/{MONITOR_CALLS}")
        if monitors or os.path.exists(f"{self._folder}/{PROFILE_CALLS}"):
            self.calls = _Calls(self)
            self._handlers["object.__getattr__"] = self.calls.inspected
        for name in ("stat", "lstat", "access", "readlink"):
            self._wrap_probe(name)
        self._wrap_imports()
        self._wrap_environment()
        handlers, frame_at = self._handlers, sys._getframe

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            # Looking at a frame is itself an event of the second kind.
            if event in handlers and (event != "object.__getattr__" or arguments[1] == "__code__"):
                try:  # noqa: SIM105
                    handlers[event](frame_at().f_back, *arguments)
                except (OSError, TypeError, ValueError):
                    # The arguments are invalid, so the call itself fails too.
                    pass

        sys.addaudithook(audit)

    def log(self, kind: str, value: str, detail: str = "") -> None:
        if (kind, value, detail) not in self._logged:
            self._write(kind, value, detail)
            self._logged.add((kind, value, detail))

    def _write(self, kind: str, value: str, detail: str = "") -> None:
        if "\0" in value:
            return
        # A test may close any descriptor, so none is kept. Appending keeps processes from mixing their lines.
        try:
            descriptor = open_descriptor(self._log, O_WRONLY | O_APPEND)
        except OSError:
            # The file watcher still sees what this process opens.
            return
        try:
            write(descriptor, fsencode(f"{kind}\0{value}\0{detail}\0"))
        finally:
            close(descriptor)

    def in_checkout(self, path: str) -> str | None:
        return path[len(self._checkout) :] if f"{path}/".startswith(self._checkout) else None

    def is_test(self, file: str) -> bool:
        return file in self.test_files or is_test_file(file)

    def own_frames(self, frame: FrameType | None) -> Iterator[tuple[str, FrameType]]:
        """Yield the callers that are in the checkout, nearest first, each with its file."""
        while frame:
            file = self.in_checkout(frame.f_code.co_filename)
            if file and "/site-packages/" not in file:
                yield file, frame
            frame = frame.f_back

    def read_file(self, file: str, frame: FrameType | None, kind: str = "read") -> None:
        self.log(kind, file, self._owner(file, frame))

    def _owner(self, file: str, frame: FrameType | None) -> str:
        """Charge a file to all later tests, which may find it in a cache. A test file is the exception."""
        if not self.is_test(file):
            return LATER_TESTS
        caller = next(self.own_frames(frame), ("",))[0]
        if not caller or self.current in (file, RUNNING_TESTS):
            return self.current or file
        return caller if self.is_test(caller) else LATER_TESTS

    def _saw(self, kind: str, name: Any, frame: FrameType | None, *, opens: bool = False) -> None:
        if name is None or isinstance(name, int):
            return
        path = fsdecode(name)
        path = normpath(path if path.startswith("/") else f"{getcwd()}/{path}")
        file = self.in_checkout(path)
        if file is None:
            if self._outside and not path.startswith(self._workspace):
                self._saw_outside(kind, f"{path}/" if kind == "listed" else path, frame)
            return
        # Account for the opening, so that the file watcher does not take it for another program's.
        if opens and (kind, file, LATER_TESTS) not in self._logged and outside_state(path) != ABSENT:
            self._write("expected", f"{path}/" if kind == "listed" else path)
        if kind == "listed":
            if not _is_search(frame):
                self.log(kind, file)
        elif kind == "probed":
            # pytest looks at everything in a folder that it searches, but it seeks only these two.
            if file.endswith(("conftest.py", "__init__.py")) or not _is_search(frame):
                self.read_file(file, frame, kind)
        elif kind != "loading":
            # A file that the job makes is no input, and neither is one of pytest's scratch folders.
            is_file = outside_state(path)[0].isdigit()
            if is_file or not (kind == "written" or _is_search(frame)):
                self.read_file(file, frame)

    def _saw_outside(self, kind: str, path: str, frame: FrameType | None) -> None:
        if kind == "written":
            # Opening a folder for writing makes a file without a name in it.
            if outside_state(path) != "folder":
                self.log(kind, path)
        elif (
            kind != "loading" and path not in self._looked_at and (kind == "library" or not _is_search(frame))
        ):
            self._looked_at.add(path)
            self._write("library" if kind == "library" else "outside", path, outside_state(path))

    def _open(self, frame: FrameType | None, path: Any, mode: Any, flags: int) -> None:
        if path is self._log:
            return
        caller = frame and frame.f_back and frame.f_back.f_code
        if caller and caller.co_name == "get_code" and caller.co_filename.startswith("<frozen importlib"):
            # `_execute` logs the module, whether it comes from its source or from a compiled copy.
            kind = "loading"
        else:
            kind = "written" if flags & (O_WRONLY | O_TRUNC | O_EXCL) else "read"
        self._saw(kind, path, frame, opens=True)

    def _list(self, frame: FrameType | None, path: Any) -> None:
        self._saw("listed", "." if path is None else path, frame, opens=True)

    def _make_folder(self, frame: FrameType | None, path: Any, *_: Any) -> None:
        exists = outside_state(fsdecode(path)) != ABSENT
        self._saw("probed" if exists else "written", path, frame)

    def _execute(self, frame: FrameType | None, code: CodeType) -> None:
        path = getattr(code, "co_filename", "")
        file = self.in_checkout(path)
        if file is None:
            if path.startswith("/"):
                self._saw("library", path, frame)
        elif self.is_test(file):
            self.loaded_tests.setdefault(file.rpartition("/")[2][: -len(".py")], []).append(file)
            self.read_file(file, frame)
        else:
            self.log("imported", file)
            if self.calls and "/site-packages/" not in file:
                self.calls.watch(code)

    def _load_extension(self, frame: FrameType | None, module: str, path: str | None, *_: Any) -> None:
        self._saw("library", path, frame)
        if path and self.in_checkout(path) and "/site-packages/" not in path:
            self.log("program", module)

    def _call_native(self, frame: FrameType | None, library: Any, function: Any) -> None:
        if self.in_checkout(_caller_file(frame)):
            self.log("program", str(function))

    def _start_program(self, frame: FrameType | None, program: Any, words: Any, *_: Any) -> None:
        words = [words] if isinstance(words, (str, bytes)) else list(words)
        arguments = "\n".join(map(fsdecode, words[1:]))
        self.log("started", arguments, fsdecode(program or words[0]))

    def _wrap_probe(self, name: str) -> None:
        """No audit event reports these."""
        real = getattr(os, name)

        def note(frame: FrameType | None, path: Any) -> None:
            callers = [one.f_code.co_name for one in (frame, frame and frame.f_back) if one]
            # Any other caller of `stat` may use the file's size.
            exists = not name.endswith("stat") or not _EXISTENCE_CHECKS.isdisjoint(callers)
            self._saw("probed" if exists else "read", path, frame)

        wrapper = _Probe(real, note)
        setattr(os, name, wrapper)
        for able in (
            os.supports_dir_fd,
            os.supports_fd,
            os.supports_follow_symlinks,
            os.supports_effective_ids,
        ):
            if real in able:
                able.add(wrapper)

    def _wrap_imports(self) -> None:
        finder = sys.modules["_frozen_importlib_external"].FileFinder
        find_spec = finder.find_spec

        def seek(instance: Any, name: str, target: Any = None) -> Any:
            folder = self.in_checkout(instance.path)
            if folder is not None:
                module = normpath(f"./{folder}/{name.rpartition('.')[2]}")
                self.log("sought", module, self._owner(f"{module}.py", sys._getframe()))
            return find_spec(instance, name, target)

        finder.find_spec = seek

    def _wrap_environment(self) -> None:
        kind: Any = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__

        def note(name: Any) -> int:
            caller = sys._getframe(2)
            if name is None:
                self.log("variable", _variables_sought(caller))
            # `os.environ.items()` gets each value, which the listing has covered.
            elif caller.f_code.co_name != "__iter__":
                self.log("variable", fsdecode(name) if isinstance(name, bytes) else str(name))
            return 0

        # torch.compile then calls the function while it traces. It could not trace a write to the log.
        vars(note)["_dynamo_marked_constant"] = True

        def get_variable(environment: Any, name: Any) -> Any:
            note(name)
            return get(environment, name)

        def list_variables(environment: Any) -> Any:
            note(None)
            return iterate(environment)

        kind.__getitem__, kind.__iter__ = get_variable, list_variables


class _Probe:
    """Stands in for a built-in function. A Python function would turn into a method inside a class."""

    def __init__(self, real: Callable[..., Any], note: Callable[[FrameType | None, Any], None]):
        self.__wrapped__ = getattr(real, "__wrapped__", real)
        self.__name__ = self.__qualname__ = real.__name__
        self.__module__ = "os"
        self._real, self._note = real, note

    def __call__(self, path: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            try:  # noqa: SIM105
                self._note(sys._getframe().f_back, path)
            except (OSError, TypeError, ValueError):
                pass
        return self._real(path, *arguments, **options)

    def __reduce__(self) -> str:
        return self.__name__


class _Calls:
    """Logs the modules whose functions run, to check the `inputs` rules."""

    def __init__(self, observer: Observer):
        self._observer = observer
        self._watched: set[str] = set()
        # The functions that have run since the test file changed, by `id`.
        self._ran: dict[int, CodeType] = {}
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
        is_library = "-packages/" in caller and "/_pytest/" not in caller and caller != __file__
        if is_library and type(function) is type(install) and function.__code__.co_filename in self._watched:
            self._log(function.__code__, frame)

    def _started(self, code: CodeType, offset: int) -> object:
        return self._monitoring.DISABLE if self._log(code, sys._getframe().f_back) else None

    def _profile(self, frame: FrameType, event: str, argument: Any) -> None:
        if (
            event == "call"
            and id(frame.f_code) not in self._ran
            and frame.f_code.co_filename in self._watched
        ):
            self._log(frame.f_code, frame)

    def _log(self, code: CodeType, frame: FrameType | None) -> bool:
        """Log a call and return True, unless it is part of the module's own import."""
        observer = self._observer
        file, owner = observer.in_checkout(code.co_filename) or "", observer.current
        if not code.co_flags & _CO_OPTIMIZED:
            return False
        for importing, caller in observer.own_frames(frame):
            if caller.f_code.co_name == "<module>" and caller.f_globals.get("__name__") != "__main__":
                if importing == file:
                    return False
                # Later tests use what the import computed, without running it again.
                owner = importing if observer.is_test(importing) else LATER_TESTS
                break
        observer.log("called", file, owner)
        self._ran[id(code)] = code
        return True


def _caller_file(frame: FrameType | None) -> str:
    """Return the file of the nearest caller outside the standard library, or of a search for modules."""
    while frame:
        file = frame.f_code.co_filename
        if not file.startswith(_STANDARD_LIBRARY) or "-packages/" in file or _is_import_search(frame):
            return file
        frame = frame.f_back
    return ""


def _is_import_search(frame: FrameType) -> bool:
    return frame.f_code.co_name == "_fill_cache" or "/importlib/metadata" in frame.f_code.co_filename


def _is_search(frame: FrameType | None) -> bool:
    """Return whether pytest or an import is looking for files. Only the names that it seeks count."""
    file = _caller_file(frame)
    searchers = (
        "/_pytest/",
        "/pytest_plugin/",
        "/workspace/site_hook.py",
        "/_stagebot_site.py",
        "importlib._bootstrap",
        "importlib/metadata",
        "importlib_metadata/",
    )
    return any(searcher in file for searcher in searchers)


def _variables_sought(frame: FrameType | None) -> str:
    """Return a pattern for the variables that the caller lists the environment for.

    Many packages, such as tqdm, look for their own settings while they are imported.
    """
    package = _caller_file(frame).partition("-packages/")[2].partition("/")[0]
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    is_importing = frame and f"-packages/{package}/" in frame.f_code.co_filename
    return (
        f"{package.upper()}_*"
        if package and is_importing and frame and frame.f_globals.get("__name__") != "__main__"
        else "*"
    )
