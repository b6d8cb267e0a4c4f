"""Sees each import of a test file that is loaded already. That opens nothing, and raises no audit event.

Wrapping `__import__` would be simpler, but programs notice its frame: Flask counts an ImportError's frames to
tell a missing module from a broken one. So these hooks are inside the import system.
"""

import sys
from importlib.machinery import ModuleSpec
from opcode import opmap
from types import FrameType, FunctionType, ModuleType
from typing import Any

from ..observing.in_process.observer import Observer
from ..observing.in_process.paths import Real


def watch_repeated_imports(observer: Observer) -> None:
    loaded = observer.loaded_tests
    bootstrap: Any = sys.modules["_frozen_importlib"]
    real_check, real_from = bootstrap._sanity_check, bootstrap._handle_fromlist

    def note(module: str, importer: FrameType | None) -> None:
        ending = f"/{module.replace('.', '/').strip('/')}.py"
        for file in loaded[module.rpartition(".")[2]]:
            if f"/{file}".endswith(ending):
                observer.import_test(file, importer)

    def is_initializing(spec: ModuleSpec) -> object:
        """`import` and `__import__` ask this of a module that is loaded."""
        if spec.name.rpartition(".")[2] in loaded and _may_import(importer := Real.frame().f_back):
            note(spec.name, importer)
        return spec.__dict__.get("_initializing", False)

    def set_initializing(spec: ModuleSpec, value: object) -> None:
        spec.__dict__["_initializing"] = value

    def check(name: Any, package: Any, level: Any) -> None:
        """`importlib.import_module` calls this."""
        real_check(name, package, level)
        if name.rpartition(".")[2] in loaded:
            note(name, Real.frame().f_back)

    def note_members(package: ModuleType, members: Any) -> None:
        for member in members:
            if member in loaded:
                note(f"{package.__name__}.{member}", Real.frame(1).f_back)

    def import_from(package: ModuleType, members: Any, *arguments: Any, **options: Any) -> Any:
        """`from package import member` calls this."""
        note_members(package, members)
        return real_from(package, members, *arguments, **options)

    # With importlib's file name and globals, its frame is skipped wherever those of importlib are.
    code = import_from.__code__.replace(co_filename=real_from.__code__.co_filename)
    bootstrap._handle_fromlist = FunctionType(code, vars(bootstrap), closure=import_from.__closure__)
    bootstrap._sanity_check = check
    bootstrap.ModuleSpec._initializing = property(is_initializing, set_initializing)


def _may_import(frame: FrameType | None) -> bool:
    """Before 3.12, Python also asks whether a module is initializing when it lacks an attribute."""
    if frame is None:
        return True
    code = frame.f_code
    probes = not {"getattr", "hasattr"}.isdisjoint(code.co_names) and "__import__" not in code.co_names
    return not probes or code.co_code[frame.f_lasti] == opmap["IMPORT_NAME"]
