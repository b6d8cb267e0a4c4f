"""Sees each use of a test file that is loaded already. That opens nothing, and raises no audit event.

Each module reports its own use. A wrapper of `__import__` would miss a look-up in `sys.modules`, and programs
would notice it: Flask counts an ImportError's frames to tell a missing module from a broken one.
"""

import re
import sys
from collections import defaultdict
from types import FrameType, FunctionType, ModuleType
from typing import Any

from ..observing.in_process.callers import caller_file, is_search
from ..observing.in_process.observer import Observer
from ..observing.in_process.paths import Real

# Imports read these. Many libraries read the other special names of every module.
_IMPORTED_NAMES = ("__spec__", "__all__", "__dict__")
# These go through all that every module holds.
_SCANNERS = re.compile("/(freezegun|pyfakefs)/")


class LoadedTests:
    def __init__(self, observer: Observer):
        self._observer = observer
        self._modules: dict[str, list[ModuleType]] = defaultdict(list)
        # By the module's `id`, and by its name.
        self._files: dict[int | str, str] = {}
        self._watched_class = self._make_watched_class()
        self._watch_imports()
        observer.on_test_loaded = self._add

    def switch_from(self, previous: str) -> None:
        """Watch that file's module again. Leave the current file's as Python made it, for its own tests."""
        for module in self._modules.get(previous, ()):
            self._set_class(module, self._watched_class)
        for module in self._modules.get(self._observer.current, ()):
            self._set_class(module, ModuleType)

    def _add(self, file: str, path: str) -> None:
        for name, module in reversed(list(sys.modules.items())):
            if type(module) is ModuleType and vars(module).get("__file__") == path:
                self._modules[file].append(module)
                self._files[id(module)] = self._files[name] = file
                if file != self._observer.current:
                    self._set_class(module, self._watched_class)
                return

    def _set_class(self, module: ModuleType, kind: type[ModuleType]) -> None:
        # A module may have chosen a class of its own.
        if type(module) in (ModuleType, self._watched_class):
            module.__class__ = kind

    def _note(self, module: int | str, user: FrameType | None) -> None:
        file = self._files.get(module)
        if file and not (is_search(user) or _SCANNERS.search(caller_file(user))):
            self._observer.import_test(file, user)

    def _make_watched_class(self) -> type[ModuleType]:
        def get(module: ModuleType, name: str) -> Any:
            value = ModuleType.__getattribute__(module, name)
            if name in _IMPORTED_NAMES or not name.startswith("__"):
                self._note(id(module), Real.frame().f_back)
            return value

        return type("module", (ModuleType,), {"__getattribute__": get, "__slots__": ()})

    def _watch_imports(self) -> None:
        """`importlib.import_module` and `from package import module` need not touch the module."""
        bootstrap: Any = sys.modules["_frozen_importlib"]
        real_check, real_from = bootstrap._sanity_check, bootstrap._handle_fromlist

        def check(name: Any, package: Any, level: Any) -> None:
            real_check(name, package, level)
            self._note(name, Real.frame().f_back)

        def note_members(package: ModuleType, members: tuple[str, ...]) -> None:
            for member in members:
                self._note(f"{getattr(package, '__name__', '')}.{member}", Real.frame(1).f_back)

        def import_from(package: ModuleType, members: Any, *arguments: Any, **options: Any) -> Any:
            note_members(package, members := tuple(members))
            return real_from(package, members, *arguments, **options)

        # With importlib's file name and globals, its frame is skipped wherever those of importlib are.
        code = import_from.__code__.replace(co_filename=real_from.__code__.co_filename)
        bootstrap._handle_fromlist = FunctionType(code, vars(bootstrap), closure=import_from.__closure__)
        bootstrap._sanity_check = check
