"""Wraps the functions that raise no audit event: probes of paths, searches for modules, and variables."""

from __future__ import annotations

import os
import sys

from .callers import variables_sought
from .paths import Real, in_open_folder, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

# pytest leaves this file's frames out of tracebacks.
__tracebackhide__ = True


class _Probe:
    """Stands in for a built-in function. A Python function would turn into a method inside a class."""

    def __init__(self, real: Callable[..., Any], saw: Callable[[str, Any, FrameType | None], None]):
        self.__wrapped__ = getattr(real, "__wrapped__", real)
        self.__name__ = self.__qualname__ = real.__name__
        self.__module__ = "os"
        self._real, self._saw = real, saw
        self._kind = "stat" if real.__name__.endswith("stat") else "probed"

    def __call__(self, path: Any, *arguments: Any, **options: Any) -> Any:
        try:  # noqa: SIM105
            self._saw(self._kind, in_open_folder(path, options.get("dir_fd")), Real.frame().f_back)
        except (OSError, TypeError, ValueError):
            # The arguments are invalid, so the call itself fails too.
            pass
        return self._real(path, *arguments, **options)

    def __reduce__(self) -> str:
        return self.__name__


def wrap_probes(saw: Callable[[str, Any, FrameType | None], None]) -> None:
    # Some versions of these modules keep the functions in classes, and an editable install loads them early.
    modules = (vars(sys.modules[name]) for name in ("pathlib", "glob") if name in sys.modules)
    holders = [value for module in modules for value in module.values() if isinstance(value, type)]
    for name in ("stat", "lstat", "access", "readlink"):
        real = getattr(os, name)
        wrapper = _Probe(real, saw)
        for holder in (os, *(holder for holder in holders if getattr(holder, name, None) is real)):
            setattr(holder, name, wrapper)
        for able in (
            os.supports_dir_fd,
            os.supports_fd,
            os.supports_follow_symlinks,
            os.supports_effective_ids,
        ):
            if real in able:
                able.add(wrapper)


def wrap_module_search(sought: Callable[[str], None]) -> None:
    finder = sys.modules["_frozen_importlib_external"].FileFinder
    find_spec = finder.find_spec

    def seek(instance: Any, name: str, target: Any = None) -> Any:
        sought(f"{instance.path}/{name.rpartition('.')[2]}")
        return find_spec(instance, name, target)

    finder.find_spec = seek


def wrap_environment(read: Callable[[str], None]) -> None:
    kind: Any = type(os.environ)
    get, iterate = kind.__getitem__, kind.__iter__

    seen: set[str | bytes] = set()

    def note(name: Any) -> int:
        if type(name) is str and name in seen:
            return 0
        caller = Real.frame(1).f_back
        if name is None:
            read(variables_sought(caller))
        # `os.environ.items()` gets each value, which the listing has covered.
        elif isinstance(name, (str, bytes)) and not (caller and caller.f_code.co_name == "__iter__"):
            read(to_text(name))
            seen.add(name)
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
