"""Decides which entries can share a pytest process, and that process's arguments."""

import functools
import glob
import os
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..observing.in_process.paths import is_test_file
from ..protocol.entry_options import parse_options, roots_of, targets_of
from ..protocol.matching import holds, path_of
from ..protocol.spec_and_report import EntrySpec
from ..protocol.stage_args import with_stage_args
from ..protocol.tests_root import entry_paths, repository_path

# pytest's configuration files in its order of preference, each with the section that it must contain.
_CONFIGURATIONS = {
    "pytest.toml": "",
    ".pytest.toml": "",
    "pytest.ini": "",
    ".pytest.ini": "",
    "pyproject.toml": r"^\s*\[tool\.pytest\b",
    "tox.ini": r"^\[pytest\]",
    "setup.cfg": r"^\[tool:pytest\]",
}
# A conftest that reads `-k` or `-m` must get the entry's own values on the command line.
_READS_SELECTION = r"""\bmarkexpr\b|\boption\.keyword\b|get(option|value)\(\s*["'](-m|-k|keyword)["']"""


@dataclass(frozen=True)
class Batch:
    """The indexes of entries that share a pytest process, and that process's arguments."""

    indexes: tuple[int, ...]
    arguments: tuple[str, ...]


class Batcher:
    """`committed` are the commit's files, without those that builds and set-ups add."""

    def __init__(self, checkout: Path, tests_root: str, stage_args: Sequence[str], committed: Sequence[str]):
        self._committed_tests = entry_paths(tests_root, filter(is_test_file, committed))
        self._stage_args = stage_args
        self._checkout = checkout
        self._tests_root = tests_root

    def narrowed(self, entry: EntrySpec) -> EntrySpec:
        """Return the entry with the stage's `-k` and `-m` joined to its own, and without its other parts."""
        if entry.rest is not None:
            folders = [target for target in targets_of(entry) if not target.endswith(".py")]
            others = (test for test in self._committed_tests if any(holds(one, test) for one in folders))
            ignored = (f"--ignore={test}" for test in others if test not in entry.rest)
            entry = replace(entry, options=(*entry.options, *ignored))
        return with_stage_args(entry, self._stage_args, self._tests_root)[0]

    def obstacle(self, entry: EntrySpec) -> str | None:
        """Return why the entry's paths are invalid, or None. One bad path would fail the whole batch."""
        for target in targets_of(entry):
            path = self._locate(target)
            if not path.is_relative_to(self._checkout):
                return f"{path_of(target)} is outside the checkout"
            if not os.access(path, os.F_OK):
                return f"{path.relative_to(self._checkout)} does not exist"
        return None

    def batches(self, entries: Sequence[tuple[int, EntrySpec]]) -> list[Batch]:
        """Group the entries, keeping their order. Audits come first, then batches by first entry."""
        groups: dict[tuple[Hashable, int, bool, tuple[str, ...]], list[int]] = {}
        root = glob.escape(str(self._locate(".")))
        for index, entry in sorted(entries, key=lambda pair: not pair[1].audited):
            options = parse_options(entry)
            own = [*options.others, *(f"--ignore-glob={root}/{pattern}" for pattern in options.ignore_glob)]
            alone = entry.isolated or bool(own)
            paths = [self._locate(root) for root in roots_of(entry)]
            if alone or self._conftests_match(entry, _READS_SELECTION):
                for flag, value in (("-k", options.keyword), ("-m", options.marks)):
                    own += [] if value is None else [flag, value]
            _, of_stage = with_stage_args(entry, self._stage_args, self._tests_root, self._declares)
            arguments = (*self._configuration_arguments(Path(os.path.commonpath(paths))), *of_stage, *own)
            # The parts of an entry share its process.
            process = index if entry.audited else (entry.within or index) if alone else None
            key = (process, entry.repeat, entry.probe, arguments)
            groups.setdefault(key, []).append(index)
        return [Batch(tuple(indexes), arguments) for (*_, arguments), indexes in groups.items()]

    def folders(self, entry: EntrySpec) -> frozenset[Path]:
        """Return the folders whose conftest files pytest loads at start-up."""
        paths = map(self._locate, roots_of(entry))
        return frozenset(path if path.is_dir() else path.parent for path in paths)

    def _locate(self, target: str) -> Path:
        return Path(os.path.normpath(self._checkout / repository_path(self._tests_root, path_of(target))))

    def _up_to_checkout(self, path: Path) -> list[Path]:
        return [path, *path.parents][: len(path.parts) - len(self._checkout.parts) + 1]

    def _conftests_match(self, entry: EntrySpec, pattern: str) -> bool:
        folders = (
            folder
            for t in (*roots_of(entry), *targets_of(entry))
            for folder in self._up_to_checkout(self._locate(t))
        )
        return any(_file_matches(folder, "conftest.py", pattern) for folder in folders)

    def _declares(self, entry: EntrySpec, option: str) -> bool:
        return self._conftests_match(entry, rf"""addoption\(\s*["']{option}["']""")

    def _configuration_arguments(self, path: Path) -> tuple[str, ...]:
        """Select the configuration file that pytest would use for `path`, searching only the checkout."""
        for folder in self._up_to_checkout(path):
            for name, pattern in _CONFIGURATIONS.items():
                if _file_matches(folder, name, pattern):
                    return ("-c", str(folder / name), f"--rootdir={folder}")
        return ("-c", os.devnull, f"--rootdir={self._checkout}", f"--confcutdir={self._checkout}")


@functools.cache
def _file_matches(folder: Path, name: str, pattern: str) -> bool:
    try:
        text = (folder / name).read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return False
    return re.search(pattern, text, re.MULTILINE) is not None
