"""Logs the files, folders, variables and modules that this process reads. `recorder.py` reads the log."""

from __future__ import annotations

import sys
from os import O_APPEND, O_CREAT, O_EXCL, O_TRUNC, O_WRONLY

from . import callers, paths, wrappers
from .paths import ABSENT, FOLDER, Real, absolute, is_file, is_test_file, state_of, to_bytes, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType, FrameType
    from typing import Any

    from .calls import Calls

# Whom an input is charged to, apart from a test file's path: all later tests, or those that are running.
LATER_TESTS, RUNNING_TESTS = "", "*"
# The parts of pytest that list folders to find tests. Another part may be reading a test's own `glob`.
_COLLECTION = ("/_pytest/pathlib.py", "/_pytest/config/")


def install(folder: str) -> Observer:
    """Start logging to `folder`, unless this process does already."""
    observers: dict[str, Observer] = vars(sys).setdefault("_stagebot_observers", {})
    if folder not in observers:
        observers[folder] = Observer(folder)
        observers[folder].start()
    return observers[folder]


class Observer:
    """A line of the log has a kind, a value and a detail. Paths in the checkout are relative to it."""

    def __init__(self, folder: str):
        self._folder = folder
        self._log = f"{folder}/{paths.LOG}"
        self._workspace = folder.rpartition("/")[0] + "/"
        self._checkout = self._workspace + "checkout/"
        self._outside = self._is_on(paths.WATCH_OUTSIDE)
        self._logged: set[tuple[str, str, str]] = set()
        self._looked_at: set[str] = set()
        # The pytest plugin sets these: the test file that is being collected or run, and all that are named.
        self.current = RUNNING_TESTS
        self.test_files: set[str] = set()
        # Set until the plugin's pytest has collected. The planner itself knows which test files there are.
        self.is_collecting = False
        # Set once its last test has ended.
        self.is_finishing = False
        self._marks = 0
        self._is_aside = False
        # The plugin sets this too. It gets a test file's path in the checkout, and its code's file name.
        self.on_test_loaded: Callable[[str, str], None] = lambda file, path: None
        self._files: dict[str, str | None] = {}
        self.calls: Calls | None = None
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "exec": self._execute,
            "import": self._load_extension,
            "os.mkdir": self._make_folder,
            "os.chdir": lambda frame, path: self._saw("probed", path, frame),
            "os.link": lambda frame, source, *_: self._saw("read", source, frame),
            "os.symlink": self._make_link,
            "os.putenv": self._set_variable,
            "os.unsetenv": self._set_variable,
            "os.rename": lambda frame, source, target, *_: self._saw("written", target, frame),
            "sqlite3.connect": self._connect,
            "ctypes.dlopen": lambda frame, path: self._saw("library", path, frame),
            "ctypes.dlsym": self._call_native,
            "subprocess.Popen": lambda frame, *arguments: self._start_program(frame, *arguments[:3]),
            "os.posix_spawn": lambda frame, *arguments: self._start_program(frame, *arguments[:2]),
            "os.exec": lambda frame, *arguments: self._start_program(frame, *arguments[:2]),
            "os.system": lambda frame, command: self._start_program(frame, "sh", ["sh", "-c", command]),
        }

    def start(self) -> None:
        self.log("python", "\n".join(getattr(sys, "orig_argv", ["", "?"])[1:]).replace("\0", ""))
        for place, finder in sys.path_importer_cache.items():
            # Python listed these before this file ran.
            if f"{place}/".startswith(self._checkout) and getattr(finder, "_path_mtime", -1) != -1:
                self._write("expected", f"{place}/")
        monitors = sys.version_info >= (3, 12) and self._is_on(paths.MONITOR_CALLS)
        if monitors or self._is_on(paths.PROFILE_CALLS):
            from .calls import Calls

            self.calls = Calls(self)
            self._handlers["object.__getattr__"] = self.calls.inspected
        wrappers.wrap_probes(self._saw)
        wrappers.wrap_module_search(self._seek)
        wrappers.wrap_environment(lambda name: self.log("variable", name))
        handlers, log, frame_at = self._handlers, self._log, Real.frame

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            # Looking at a frame is itself an event of the second kind.
            if (
                event in handlers
                and arguments[0] is not log
                and (event != "object.__getattr__" or arguments[1] == "__code__")
            ):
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

    def mark(self, kind: str, value: str = "") -> None:
        """Log a moment, and show the file watcher the same moment among the openings that it counts."""
        self._marks += 1
        name = f"{Real.getpid()}-{self._marks}"
        try:  # noqa: SIM105
            Real.close(Real.open(f"{self._folder}/{paths.MARKS}/{name}", O_CREAT | O_WRONLY))
        except OSError:
            # A line without its mark makes the record incomplete.
            pass
        self._write(kind, value, name)

    def end_aside(self) -> None:
        """End the time in which what other programs open does not count."""
        if self._is_aside:
            self._is_aside = False
            self.mark("after aside")

    def _is_on(self, switch: str) -> bool:
        return state_of(f"{self._folder}/{switch}") != ABSENT

    def _write(self, kind: str, value: str, detail: str = "") -> None:
        if "\0" in value:
            return
        # A test may close any descriptor, so none is kept. Appending keeps processes from mixing their lines.
        try:
            descriptor = Real.open(self._log, O_WRONLY | O_APPEND)
        except OSError:
            # The file watcher still sees what this process opens.
            return
        try:
            Real.write(descriptor, to_bytes(f"{kind}\0{value}\0{detail}\0"))
        finally:
            Real.close(descriptor)

    def in_checkout(self, path: str) -> str | None:
        return path[len(self._checkout) :] if f"{path}/".startswith(self._checkout) else None

    def file_of(self, name: str) -> str | None:
        """Return the checkout's file for a code's file name, which may be relative or have `..` in it."""
        if name not in self._files:
            self._files[name] = self.in_checkout(absolute(name)) if paths.names_a_file(name) else None
        return self._files[name]

    def own_file(self, name: str) -> str | None:
        """Like `file_of`, but leave out the packages that are installed inside the checkout."""
        file = self.file_of(name)
        return file if file and "/site-packages/" not in f"/{file}" else None

    def is_test(self, file: str) -> bool:
        return file in self.test_files or is_test_file(file)

    def own_frames(self, frame: FrameType | None) -> Iterator[tuple[str, FrameType]]:
        """Yield the callers that are in the checkout, nearest first, each with its file."""
        for caller in callers.frames(frame):
            if file := self.own_file(caller.f_code.co_filename):
                yield file, caller

    def read_file(self, file: str, frame: FrameType | None, kind: str = "read") -> None:
        self.log(kind, file, self._owner(file, frame))

    def import_test(self, file: str, importer: FrameType | None) -> None:
        """An installed package may keep what it imports for later tests, as pytest does with a plugin."""
        by_package = not self.own_file(callers.caller_file(importer))
        is_kept = by_package and self.current not in (file, RUNNING_TESTS)
        self.log("read", file, LATER_TESTS if is_kept else self._owner(file, importer))

    def imported_files(self) -> list[str]:
        return [value for kind, value, _ in list(self._logged) if kind == "imported"]

    def ignore_searches_by(self, folder: str) -> None:
        callers.add_searcher(folder)

    def _owner(self, file: str, frame: FrameType | None) -> str:
        """Charge a file to all later tests, which may find it in a cache. A test file is the exception."""
        if not self.is_test(file):
            return LATER_TESTS
        caller = next(self.own_frames(frame), ("",))[0]
        if not caller or self.current in (file, RUNNING_TESTS):
            return self.current or file
        return caller if self.is_test(caller) else LATER_TESTS

    def _saw(self, kind: str, name: Any, frame: FrameType | None, *, opens: bool = False) -> None:
        if (
            name is None
            or isinstance(name, int)
            or (type(name) is str and name in self._looked_at and kind not in ("written", "listed"))
        ):
            return
        path = absolute(name)
        file = self.in_checkout(path)
        if file is None:
            if self._outside and not path.startswith(self._workspace):
                self._saw_outside(kind, f"{path}/" if kind == "listed" else path, frame)
            return
        self.end_aside()
        if "/../" in (text := to_text(name)):
            # A path fails without the folder that it steps out of.
            self._saw("probed", text.rpartition("/../")[0], frame)
        if kind == "stat":
            kind = "probed" if callers.checks_existence(frame) else "read"
        # Account for the opening, so that the file watcher does not take it for another program's.
        is_counted = kind != "listed" and (kind, file, LATER_TESTS) in self._logged
        if opens and not is_counted and state_of(path) != ABSENT:
            self._write("expected", f"{path}/" if kind == "listed" else path)
        if kind == "listed":
            if not callers.is_search(frame, in_pytest=_COLLECTION if self.is_collecting else ()):
                # `os.scandir` also gives each file's size.
                is_own = frame and self.file_of(frame.f_code.co_filename)
                measures = is_own and any(callers.uses_stat(one.f_code) for _, one in self.own_frames(frame))
                self.log("measured" if measures else kind, file)
                if self.is_finishing:
                    self.log("swept", "")
        elif kind == "probed":
            # pytest looks at everything in a folder that it searches, but it seeks only these two.
            if file.endswith(("conftest.py", "__init__.py")) or not callers.is_search(frame):
                self.read_file(file, frame, kind)
        elif kind == "written" and not is_file(state_of(path)):
            # A file that the job makes is no input, but the folder must be there.
            self.log("probed", file.rpartition("/")[0])
        elif kind == "loading":
            # `_execute` does not see a module that is absent, or that is compiled and never run.
            if "__pycache__" not in file and not self.is_test(file):
                self.log("imported", file)
        # pytest's scratch folders are no inputs.
        elif is_file(state_of(path)) or not callers.is_search(frame):
            self.read_file(file, frame)

    def _saw_outside(self, kind: str, path: str, frame: FrameType | None) -> None:
        if kind == "written":
            # Opening a folder for writing makes a file without a name in it.
            if state_of(path) != FOLDER:
                self.log(kind, path)
        elif (
            kind != "loading"
            and path not in self._looked_at
            and (kind == "library" or not callers.is_search(frame))
        ):
            self._looked_at.add(path)
            self._write("library" if kind == "library" else "outside", path, state_of(path))

    def _open(self, frame: FrameType | None, path: Any, mode: Any, flags: int) -> None:
        if callers.is_loading_module(frame):
            # `_execute` logs the module, whether it comes from its source or from a compiled copy.
            if type(path) is str and path.startswith("/") and not path.startswith(self._checkout):
                return
            kind = "loading"
        else:
            kind = "written" if flags & (O_WRONLY | O_TRUNC | O_EXCL) else "read"
        self._saw(kind, path, frame, opens=True)

    def _list(self, frame: FrameType | None, path: Any) -> None:
        self._saw("listed", "." if path is None else path, frame, opens=True)

    def _connect(self, frame: FrameType | None, name: Any) -> None:
        """SQLite opens the file itself, so only a change to the file shows that it was written."""
        self._saw("read", name, frame)
        self.log("database", path := absolute(name), state_of(path))

    def _make_folder(self, frame: FrameType | None, path: Any, *_: Any) -> None:
        exists = state_of(to_text(path)) != ABSENT
        self._saw("probed" if exists else "written", path, frame)
        # The call fails once a commit adds the folder, unless its name is random.
        file = self.in_checkout(absolute(path))
        if file and frame and frame.f_code.co_name != "mkdtemp" and not callers.is_search(frame):
            self.log("probed", file)

    def _make_link(self, frame: FrameType | None, target: Any, link: Any, *_: Any) -> None:
        """What is later looked for through the link has a path that hides where it leads."""
        path, folder = to_text(target), absolute(link).rpartition("/")[0]
        file = self.in_checkout(absolute(path if path.startswith("/") else f"{folder}/{path}"))
        if file is not None:
            self.log("linked", file)

    def _set_variable(self, frame: FrameType | None, *_: Any) -> None:
        if self.is_collecting and self.file_of(callers.caller_file(frame)) == self.current:
            self.share_current_file("read")

    def share_current_file(self, kind: str) -> None:
        """Charge the current test file to all others, which may rely on what it did to the process."""
        if self.current not in (LATER_TESTS, RUNNING_TESTS):
            self.log(kind, self.current)

    def _execute(self, frame: FrameType | None, code: CodeType) -> None:
        path = getattr(code, "co_filename", "")
        # The working folder may have changed since a relative name was last used.
        self._files.pop(path, None)
        file = self.file_of(path)
        if file is None:
            if paths.names_a_file(path):
                self._saw("library", path, frame)
        elif self.is_test(file) and callers.defines_tests(code):
            self.on_test_loaded(file, path)
            # The nearest frame is the loader's.
            self.import_test(file, frame and frame.f_back)
        else:
            self.end_aside()
            self.log("imported", file)
            # Another file may use the module without importing it, as an attribute of its package.
            self.share_current_file("probed")
            if self.calls and self.own_file(path):
                self.calls.watch(code)

    def _load_extension(self, frame: FrameType | None, module: str, path: str | None, *_: Any) -> None:
        self._saw("library", path, frame)
        if path and self.own_file(path):
            self.log("program", module)

    def _call_native(self, frame: FrameType | None, library: Any, function: Any) -> None:
        if self.file_of(callers.caller_file(frame)):
            self.log("program", f"{function}()")

    def _start_program(self, frame: FrameType | None, program: Any, words: Any, folder: Any = None) -> None:
        words = [to_text(word) for word in ([words] if isinstance(words, (str, bytes)) else words)] or [""]
        by_plugin = (
            self.is_collecting and self.current == LATER_TESTS and not next(self.own_frames(frame), None)
        )
        if not (by_plugin and callers.labels_a_report(frame, words)):
            self.end_aside()
            self._saw("probed", folder, frame)
            self.log(
                "started", "\n".join(words[1:]), f"{absolute(folder or '.')}\n{to_text(program or words[0])}"
            )
        elif not self._is_aside:
            self._is_aside = True
            self.mark("before aside")

    def _seek(self, path: str) -> None:
        module = self.in_checkout(absolute(path))
        if module:
            self.log("sought", module, self._owner(f"{module}.py", Real.frame()))
