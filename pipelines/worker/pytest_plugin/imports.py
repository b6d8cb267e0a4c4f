"""Makes a pytest process, and those that its tests start, import the job's checkout and no other copy."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any

from ..protocol.pytest_messages import Request
from ..workspace.folder import python_path, source_folder


def lead_with_checkout(request: Request) -> None:
    checkout = Path.cwd()
    copies = _Copies(Path(request.working_tree) if request.working_tree else None, checkout)
    roots = [checkout]
    source = source_folder(checkout)
    if source and not (request.set_up_at and _installed_since(source, request.set_up_at)):
        roots.append(source)
    # Most editable installs are a folder of the working tree on the search path.
    for place in list(sys.path):
        if (copy := copies.of(place)) and copy.exists():
            sys.path.remove(place)
            roots.append(copy)
    # The others are finders, which a test's child process has too, but asks only after its search path.
    for number, finder in enumerate(sys.meta_path):
        module = str(getattr(finder, "__module__", ""))
        if "editable" in module:
            sys.meta_path[number] = _Redirected(finder, copies)
            for name, place in getattr(sys.modules.get(module), "MAPPING", {}).items():
                if (copy := copies.of(place)) and copy.name == name and copy.exists():
                    roots.append(copy.parent)
    leading = list(dict.fromkeys(map(str, roots)))
    os.environ["PYTHONPATH"] = python_path(leading)
    sys.path[:0] = leading


def _installed_since(source: Path, moment: float) -> bool:
    """Say whether the set-up has installed a package of `src/`, which may then hold what it has built."""
    names = {package.name for package in source.iterdir()} - {"__pycache__"}
    places = (Path(folder, name) for name in names for folder in sys.path)
    return any(place.exists() and place.stat().st_ctime >= moment for place in places)


class _Copies:
    """Knows where the working tree's files are in the job's checkout."""

    def __init__(self, working_tree: Path | None, checkout: Path):
        self._working_tree = working_tree and working_tree.resolve()
        self.checkout = checkout

    def of(self, place: str) -> Path | None:
        path, tree = Path(place).resolve(), self._working_tree
        if tree is None or not path.is_relative_to(tree):
            return None
        # The environment and stagebot's home may lie in the working tree without being part of it.
        apart = (self.checkout, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve())
        if any(path.is_relative_to(folder) and not tree.is_relative_to(folder) for folder in apart):
            return None
        return self.checkout / path.relative_to(tree)


class _Redirected:
    """An editable install's finder, made to find the checkout's copy of a module."""

    def __init__(self, finder: Any, copies: _Copies):
        self._finder = finder
        self._copies = copies

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        spec: ModuleSpec | None = self._finder.find_spec(name, path, target)
        if spec is None or not spec.origin or not spec.has_location:
            return spec
        origin, checkout = Path(spec.origin), self._copies.checkout
        copy = self._copies.of(spec.origin)
        if copy:
            # What is neither committed nor borrowed is in no fingerprint.
            return spec_from_file_location(name, copy) if copy.exists() else None
        # It would supply, from its own tree, a module that the commit has deleted from one of its packages.
        deleted = origin.suffix == ".py" and not origin.is_relative_to(checkout)
        if deleted and any(Path(folder).is_relative_to(checkout) for folder in path or ()):
            return spec if origin.is_relative_to(sys.prefix) else None
        return spec
