"""How two commits differ, in the terms in which a test's inputs are recorded."""

import posixpath
from dataclasses import dataclass
from functools import cached_property

from pipelines.catalog.load import is_catalog_file
from pipelines.planning.trees import Tree, changed_paths
from pipelines.worker.observing.in_process.paths import is_test_file
from pipelines.worker.protocol.input_records import absent_path

_FOLDER, _LINK_OR_SUBMODULE = "040000", ("120000", "160000")
# These decide how git writes other files.
_CHECKOUT_SETTINGS = (".gitattributes", ".gitmodules", ".lfsconfig")
_METADATA = (".dist-info", ".egg-info")
# The ids of the empty file, under SHA-1 and SHA-256.
_EMPTY = (
    " e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    " 473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)


@dataclass(frozen=True, eq=False)
class Difference:
    """Each field is sorted. A pipeline stores some of these, so the field names must stay."""

    # The files that were edited, added or removed.
    files: tuple[str, ...] = ()
    # The files and folders that were added or removed, or have another mode.
    moved: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    # The files in which a program can notice a change without opening them.
    noticeable: tuple[str, ...] = ()
    # The files whose change may affect any test: links, submodules, packages' metadata and git's settings.
    sweeping: tuple[str, ...] = ()
    # Two commits may have the same files.
    is_other_commit: bool = False

    def what_happened(self, path: str) -> str:
        return self._events.get(path, "changed")

    @cached_property
    def _events(self) -> dict[str, str]:
        return dict.fromkeys(self.added, "added") | dict.fromkeys(self.removed, "removed")

    @cached_property
    def file_set(self) -> frozenset[str]:
        return frozenset(self.files)

    @cached_property
    def by_probe(self) -> dict[str, str]:
        """Each moved path, under both names by which a record may know it."""
        return {name: path for path in self.moved for name in (path, absent_path(path))}

    @cached_property
    def by_folder(self) -> dict[str, str]:
        """For each folder whose listing differs, a path that is the cause."""
        return {posixpath.dirname(path): path for path in self.moved}

    @cached_property
    def by_module(self) -> dict[str, str]:
        """For each place at which an import would find something else, a path that is the cause."""
        places = {}
        for path in self.moved:
            folder, name = posixpath.split(path)
            module, _, extension = name.partition(".")
            if extension.rpartition(".")[2] in ("", "py", "pyc", "so"):
                places[folder if module == "__init__" else posixpath.join(folder, module)] = path
        return places

    @cached_property
    def by_module_name(self) -> dict[str, str]:
        """The new modules beside a changed test file. A process can hold only one module of each name."""
        folders = {posixpath.dirname(path) for path in self.files if is_test_file(path)}
        added = {path for path in self.added if not is_test_file(path)}
        return {
            posixpath.basename(place): path
            for place, path in self.by_module.items()
            if path in added and posixpath.dirname(place) in folders
        }


def difference(old: Tree, new: Tree) -> Difference:
    """Compare two trees, of which the equal entries may be left out. They should list their folders too."""
    files, moved, noticeable, sweeping = [], [], [], []
    for path in changed_paths(old, new):
        before, after = old.get(path, ""), new.get(path, "")
        modes = {before[:6], after[:6]}
        if len(modes) > 1:
            moved.append(path)
            if path.endswith(_METADATA) or posixpath.dirname(path).endswith(_METADATA):
                sweeping.append(path)
        if modes <= {_FOLDER, ""}:
            continue
        files.append(path)
        # Every new test file would otherwise rerun all the tests that start a program.
        is_new_test = not before and is_test_file(path)
        if (len(modes) > 1 or before.endswith(_EMPTY) != after.endswith(_EMPTY)) and not (
            is_new_test or is_catalog_file(path)
        ):
            noticeable.append(path)
        if not modes.isdisjoint(_LINK_OR_SUBMODULE) or posixpath.basename(path) in _CHECKOUT_SETTINGS:
            sweeping.append(path)
    return Difference(
        files=tuple(files),
        moved=tuple(moved),
        added=tuple(path for path in moved if path not in old),
        removed=tuple(path for path in moved if path not in new),
        noticeable=tuple(noticeable),
        sweeping=tuple(sweeping),
    )
