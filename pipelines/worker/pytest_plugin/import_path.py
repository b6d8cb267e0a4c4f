"""Makes pytest and its child processes import the job's checkout, and no other copy of the code."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any

from ..protocol.pytest_messages import PytestRequest
from ..workspace.folder import python_path, source_folder


def put_checkout_first(request: PytestRequest) -> None:
    checkout = Path.cwd()
    tree = Path(request.working_tree).resolve() if request.working_tree else None
    roots = [checkout]
    source = source_folder(checkout)
    if source and not (request.set_up_at and _installed_since(source, request.set_up_at)):
        roots.append(source)
    # Most editable installs are a folder of the working tree on the search path.
    for place in list(sys.path):
        if (copy := _checkout_copy(place, tree, checkout)) and copy.exists():
            sys.path.remove(place)
            roots.append(copy)
    # The others are import finders. Child processes try PYTHONPATH before those, so extend it too.
    for number, finder in enumerate(sys.meta_path):
        module = str(getattr(finder, "__module__", ""))
        if "editable" in module:
            sys.meta_path[number] = _RedirectedFinder(finder, tree, checkout)
            for name, place in getattr(sys.modules.get(module), "MAPPING", {}).items():
                if (copy := _checkout_copy(place, tree, checkout)) and copy.name == name and copy.exists():
                    roots.append(copy.parent)
    leading = list(dict.fromkeys(map(str, roots)))
    os.environ["PYTHONPATH"] = python_path(leading)
    sys.path[:0] = leading


def _installed_since(source: Path, moment: float) -> bool:
    """Return whether the set-up installed a package of `src/`. That copy may contain built files."""
    names = {package.name for package in source.iterdir()} - {"__pycache__"}
    places = (Path(folder, name) for name in names for folder in sys.path)
    return any(place.exists() and place.stat().st_ctime >= moment for place in places)


def _checkout_copy(place: str, tree: Path | None, checkout: Path) -> Path | None:
    """Map a path in the working tree to the same path in the job's checkout, and any other to None."""
    path = Path(place).resolve()
    if tree is None or not path.is_relative_to(tree):
        return None
    # The virtual environment and stagebot's home may be inside the working tree, but are not mapped.
    apart = (checkout, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve())
    if any(path.is_relative_to(folder) and not tree.is_relative_to(folder) for folder in apart):
        return None
    return checkout / path.relative_to(tree)


class _RedirectedFinder:
    """Wraps an editable install's finder, so that it finds the checkout's copy of a module."""

    def __init__(self, finder: Any, tree: Path | None, checkout: Path):
        self._finder = finder
        self._tree = tree
        self._checkout = checkout

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        spec: ModuleSpec | None = self._finder.find_spec(name, path, target)
        if spec is None or not spec.origin or not spec.has_location:
            return spec
        origin, checkout = Path(spec.origin), self._checkout
        if copy := _checkout_copy(spec.origin, self._tree, checkout):
            # Never fall back to the working tree: its other files are in no fingerprint.
            return spec_from_file_location(name, copy) if copy.exists() else None
        # If the commit deleted a module from a package, do not let the finder supply it from elsewhere.
        deleted = origin.suffix == ".py" and not origin.is_relative_to(checkout)
        if deleted and any(Path(folder).is_relative_to(checkout) for folder in path or ()):
            return spec if origin.is_relative_to(sys.prefix) else None
        return spec
