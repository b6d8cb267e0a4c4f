"""Splits each entry that names a folder into parts, so that its test files are reused and sharded one by one.

Only pytest knows all that it collects in a folder, such as doctests. So a last part takes the rest.
"""

import posixpath
import shlex
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from pipelines.catalog.files import Files
from pipelines.catalog.formats.entries import excludes
from pipelines.catalog.model import Entry, Stage, Waiver
from pipelines.catalog.stage_contents import Catalog
from pipelines.catalog.waivers.applies_to_entry import literal_nodes
from pipelines.worker.observing.in_process.paths import is_test_file
from pipelines.worker.protocol.tests_root import entry_path, repository_path


def split_catalog(catalog: Catalog, files: Files) -> "SplitCatalog":
    return SplitCatalog(table=catalog.table, lists=catalog.lists, waivers=catalog.waivers, files=files)


@dataclass(kw_only=True)
class SplitCatalog(Catalog):
    """A catalog whose stages have the parts of their folder entries."""

    files: Files

    def __post_init__(self) -> None:
        super().__post_init__()
        self._parts: dict[Entry, list[Entry]] = {}
        # By the text of the whole entry.
        self._files_with_parts: dict[str, Collection[str]] = {}

    def _find_entries(self, stage: Stage) -> tuple[Entry, ...]:
        listed = super()._find_entries(stage)
        if stage.run is not None:
            return listed
        taken = {entry.text for entry in listed}
        entries: list[Entry] = []
        for entry in listed:
            if entry not in self._parts:
                self._parts[entry] = self._split(entry)
            *files, rest = self._parts[entry]
            # A file that is listed by itself too, or in an earlier folder, runs only as that.
            own = [part for part in files if part.text not in taken]
            taken.update(part.text for part in own)
            parts = (*own, rest)
            entries += parts if len(own) == len(files) else (replace(part, whole=None) for part in parts)
        return tuple(entries)

    def _split(self, entry: Entry) -> list[Entry]:
        root = self.table.tests_root
        folders = (
            repository_path(root, one) for one in entry.targets if "::" not in one and not one.endswith(".py")
        )
        paths = dict.fromkeys(
            path
            for folder in folders
            # This is the order in which pytest collects them.
            for path in sorted(
                filter(is_test_file, self.files.under(posixpath.normpath(f"/{folder}")[1:])), key=_names
            )
        )
        tests = {path: test for path in paths if not excludes(entry, test := entry_path(root, path))}
        kept = self._must_stay_together(tests)
        own = [test for path, test in tests.items() if path not in kept and test not in entry.targets]
        if not own:
            return [entry]
        self._files_with_parts[entry.text] = set(own)
        part = replace(entry, within=entry.targets, whole=entry.text)
        texts = (f"{test} {shlex.join(entry.options)}".rstrip() for test in own)
        files = (
            replace(part, text=text, written=text, targets=(test,), named=entry.text)
            for test, text in zip(own, texts, strict=True)
        )
        return [*files, replace(part, rest=tuple(sorted({*tests.values()}.difference(own))))]

    def _must_stay_together(self, paths: Collection[str]) -> set[str]:
        """Return the files whose modules may have the same name. pytest fails only if it imports both."""
        names = Counter(map(posixpath.basename, paths))
        twins = [path for path in paths if names[posixpath.basename(path)] > 1]
        packages = (
            {posixpath.dirname(path) for path in self.files.under("") if path.endswith("__init__.py")}
            if twins
            else set()
        )

        def module(path: str) -> str:
            folder = posixpath.dirname(path)
            while folder and folder in packages:
                folder = posixpath.dirname(folder)
            return path.removeprefix(f"{folder}/")

        modules = Counter(map(module, twins))
        # A report could not carry an unprintable name.
        return {path for path in twins if modules[module(path)] > 1} | {
            path for path in paths if not path.isprintable()
        }

    def _find_waivers(self, entry: Entry) -> list[Waiver]:
        if entry.rest is not None:
            with_parts = self._files_with_parts[entry.text]
            waivers = super()._find_waivers(entry)
            return [
                one for one in waivers if not any(node in with_parts for node in literal_nodes(one.entry))
            ]
        if not entry.named:
            return super()._find_waivers(entry)
        # A waiver that spells out the whole entry covers each of its parts.
        waivers = super()._find_waivers(replace(entry, text=entry.named))
        return [replace(one, entry=entry.text) if one.entry == entry.named else one for one in waivers]


def _names(path: str) -> list[str]:
    return path.split("/")
