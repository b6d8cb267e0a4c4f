"""Tells which builds decide what a job finds at a path."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping

from .checkout_paths import CheckoutPaths, outermost_first
from .record_chain import Field

_SOUGHT_BY_PYTEST = ("conftest.py", "__init__.py", "pytest.ini", ".toml", "tox.ini", "setup.cfg")
_MODULES = (".py", ".pyc", ".so")


class Artifacts:
    """`builds` has the records of each artifact's build. A folder that holds only artifacts counts as one."""

    def __init__(self, checkout: CheckoutPaths, builds: Mapping[str, Collection[str]]):
        self._checkout = checkout
        self.all_builds = sorted({record for records in builds.values() for record in records})
        committed = checkout.files - builds.keys() if builds else set()
        folders = {
            folder for one in set(map(posixpath.dirname, committed)) for folder in outermost_first(one)
        }
        self._committed_modules = folders | {file.removesuffix(".py") for file in committed}
        # The builds that made a path, those that decide a folder's names, and those that decide its modules.
        self._made: dict[str, set[str]] = defaultdict(set)
        self._names: dict[str, set[str]] = defaultdict(set)
        self._modules: dict[str, set[str]] = defaultdict(set)
        for artifact, records in builds.items():
            for path in (path for path in outermost_first(artifact) if path not in folders):
                folder = posixpath.dirname(path)
                self._made[path].update(records)
                self._names[folder].update(records)
                if path.endswith(_MODULES) or folder in self._made:
                    self._modules[folder].update(records)
        self._has_files_at_root = any("/" not in artifact for artifact in builds)

    def builds_behind(self, field: Field, path: str) -> Collection[str]:
        """Return the records of the builds whose next run could change what this access finds."""
        if not self.all_builds:
            return ()
        found = self._made.get(path, set())
        if field == "sought":
            if path not in self._committed_modules and not found:
                found = self._modules.get(posixpath.dirname(path), set())
        elif missing := path and self._checkout.first_missing(path):
            # Nearly every test looks for something absent at the root, and most builds make a folder there.
            if not missing.endswith(_SOUGHT_BY_PYTEST) and ("/" in missing or self._has_files_at_root):
                found = self._names.get(posixpath.dirname(missing), set())
        elif field == "listed":
            found = self._names.get(path, set())
        return sorted(found)
