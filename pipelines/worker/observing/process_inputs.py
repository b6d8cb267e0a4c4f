"""Works out what a process read, from the observers' log and the file watcher's counts."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from ..protocol.input_records import absent_path
from ..protocol.variables import can_count
from .artifacts import Artifacts
from .attribution import Attribution
from .checkout_paths import CheckoutPaths
from .in_process.observer import LATER_TESTS, RUNNING_TESTS
from .in_process.paths import is_test_file, state_of
from .outside_files import OutsideFiles
from .programs import is_filter, is_toolchain, words_in
from .record_chain import Field, Inputs, RecordChain

# A kind, a value and a detail.
LogLine = tuple[str, str, str]

# Between these marks a plugin asks git for the commit, and what git opens does not count.
_ASIDE = {"before aside": 1, "after aside": -1}
_MAX_PATH = 256


@dataclass(frozen=True)
class JobFiles:
    checkout: CheckoutPaths
    outside: OutsideFiles
    artifacts: Artifacts


class ProcessInputs:
    """The inputs of one pytest process or one command. With `is_command`, no rule applies to its imports."""

    def __init__(self, files: JobFiles, chain: RecordChain, *, is_command: bool):
        self._files, self._checkout = files, files.checkout
        self._chain = chain
        self._is_command = is_command
        self._ran_program = is_command
        self._expected: Counter[str] = Counter()
        self._pythons: set[str] = set()
        self.attribution = Attribution(files.checkout, chain)
        self._libraries: dict[str, str] = {}
        # The names of the files that pytest would collect.
        self.patterns: set[str] = set()

    def read(self, lines: Collection[LogLine], marked: dict[str, Counter[str]], last: Counter[str]) -> None:
        self._files.outside.note_written(
            path
            for kind, path, state in lines
            if kind == "written" or (kind == "database" and state != state_of(path))
        )
        self._pythons = {value for kind, value, _ in lines if kind == "python"}
        counts = _with_asides(marked, {mark: kind for kind, _, mark in lines if kind in _ASIDE})
        reached: set[str] = set()
        for kind, value, detail in lines:
            if kind != "running":
                self._handle(kind, value, detail)
                continue
            while detail not in reached and (count := next(counts, None)):
                mark, opened, is_aside = count
                reached.add(mark)
                self._opened(opened, is_aside=is_aside)
            if detail not in reached:
                self._chain.flag("incomplete", "this file system does not report which files are opened")
            self.attribution.switch(detail.partition("-")[0], value)
        for _, opened, is_aside in counts:
            self._opened(opened, is_aside=is_aside)
        self._opened(last, is_aside=False)

    def note_program(self, name: str) -> None:
        """It may look for any file, and so for any artifact."""
        self._chain.flag("program", name)
        self._chain.add_builds(self._files.artifacts.all_records)

    def use_named_files(self, command: str, folder: str = "") -> None:
        """A program may only look at the files that its command names, and some are not watched."""
        for word in (*words_in(command), *command.split("\n")):
            if path := self._files.outside.locate(word):
                self._outside(path, state_of(path))
            file = self._checkout.relative(
                posixpath.normpath(posixpath.join(folder or self._checkout.absolute(""), word))
            )
            if file and len(word) < _MAX_PATH:
                self._inside("read", file, RUNNING_TESTS if is_test_file(file) else LATER_TESTS)

    def ending(self) -> Inputs:
        """Return what counts for every file: the installed code, and what was read after the last test."""
        ending, pending = Inputs(), self._chain.pending
        counts = self._files.outside.counts
        ending.names, ending.flags = pending.names.copy(), pending.flags.copy()
        ending.outside = {path: state for path, state in self._libraries.items() if counts(path, state)}
        ending.outside |= pending.outside
        return ending

    def _handle(self, kind: str, value: str, detail: str) -> None:
        if kind in ("read", "imported", "called", "probed", "sought", "listed"):
            self._inside(kind, value, detail)  # type: ignore[arg-type]
        elif kind == "measured":
            self._measured(value)
        elif kind == "linked":
            self._inside("read", value, detail)
            for folder in self._checkout.folders:
                if not value or f"{folder}/".startswith(f"{value}/"):
                    self._inside("listed", folder, detail)
        elif kind == "expected":
            self._expected[value] += 1
        elif kind == "library":
            self._libraries.setdefault(value, detail)
        elif kind == "outside":
            self._outside(value, detail)
        elif kind == "variable" and can_count(value):
            self._chain.add("variables", value)
        elif kind == "program":
            self.note_program(value)
        elif kind == "incomplete":
            self._chain.flag("incomplete", value)
        elif kind == "swept":
            # A plugin may be looking for files that no test has used, as syrupy does with snapshots.
            self._chain.pending.names["probed"].update(filter(is_test_file, self._checkout.files))
        elif kind == "lasting":
            self.attribution.lasting.add(value)
        elif kind == "pattern":
            self.patterns.add(value)
        elif kind == "started" and value not in self._pythons:
            self._start_program(*detail.rpartition("\n")[::2], arguments=value)

    def _start_program(self, folder: str, program: str, *, arguments: str) -> None:
        """Note a program that does not log its own inputs. `arguments` has one on each line."""
        if is_toolchain(program) and not self._names_checkout(arguments):
            return
        if (
            is_filter(program, arguments.split("\n"))
            and self._checkout.relative(program) is None
            and not program.startswith(".")
        ):
            self._chain.add("variables", "*")
        else:
            self.note_program(posixpath.basename(program))
            self._ran_program = True
        self.use_named_files(f"{program}\n{arguments}", folder)

    def _names_checkout(self, arguments: str) -> bool:
        relative = (posixpath.normpath(word.removeprefix("-I")) for word in arguments.split("\n") if word)
        in_it = (
            word == "." or self._checkout.first_missing(word) is None for word in relative if word[0] != "/"
        )
        return self._checkout.absolute("") in arguments or any(in_it)

    def _opened(self, opened: Counter[str], *, is_aside: bool) -> None:
        """Add the openings that no Python process accounts for: those of native code and other programs."""
        if is_aside:
            return
        unexplained, self._expected = opened - self._expected, self._expected - opened
        measured = self._listed_by_program(unexplained)
        for absolute in unexplained:
            path = self._checkout.relative(absolute)
            if path is None:
                self._outside(absolute, state_of(absolute))
                continue
            folder, name = posixpath.split(path)
            if absolute in measured:
                self._measured(path)
            elif absolute.endswith("/"):
                self._inside("listed", path, LATER_TESTS)
            elif posixpath.basename(folder) == ".git":
                self._used_git("it ran git, which may read any file")
            else:
                if posixpath.basename(folder) == "__pycache__" and name.endswith(".pyc"):
                    folder = posixpath.dirname(folder)
                    path = posixpath.join(folder, name.partition(".")[0] + ".py")
                if path in self._checkout.files and not self._chain.has("read", path):
                    # Native code may have looked for other files beside this one.
                    self._inside("listed", folder, LATER_TESTS)
                self._inside("read", path, RUNNING_TESTS if is_test_file(path) else LATER_TESTS)

    def _listed_by_program(self, opened: Collection[str]) -> set[str]:
        """Return the folders in which a program such as `find` or `du` may have got the files' sizes.

        Many programs open their working folder, as `make` does. So the root counts only if most of the
        folders in it were listed too.
        """
        listed = {path for path in opened if path.endswith("/")} if self._ran_program else set()
        root = f"{self._checkout.absolute('')}/"
        if root in listed:
            top = [f"{root}{folder}/" for folder in self._checkout.folders if folder and "/" not in folder]
            if 2 * len(listed.intersection(top)) <= len(top):
                listed.remove(root)
        return listed

    def _measured(self, folder: str) -> None:
        self._inside("listed", folder, LATER_TESTS)
        for file in self._checkout.files_in.get(folder, ()):
            self._inside("read", file, LATER_TESTS)

    def _used_git(self, how: str) -> None:
        self._chain.flag("incomplete", how)
        self._chain.flag("used_git", True)

    def _inside(self, field: Field, path: str, owner: str) -> None:
        path = self._checkout.follow_links(path)
        if path.startswith("/"):
            self._outside(path + "/" * (field == "listed"), state_of(path + "/" * (field == "listed")))
            return
        if "__pycache__" in path and path not in self._checkout.files:
            return
        if posixpath.basename(posixpath.dirname(path)) == ".git" and field == "read":
            self._used_git("it read git's own files")
        self._chain.add_builds(self._files.artifacts.records_behind(field, path))
        if field != "sought":
            missing = self._checkout.first_missing(path) if path else None
            # A commit that adds the path, or a folder above it, would change what the job found there.
            if missing or (path in self._checkout.folders and field != "listed"):
                field, path = "probed", absent_path(missing) if missing else path
        elif self._checkout.first_missing(path) not in (None, path):
            return
        for link in self._checkout.links_in.get(path, ()) if field == "listed" else ():
            # A listing can tell whether a link leads to a file.
            self._inside("probed", link, owner)
        if self._is_command:
            self._chain.add("read" if field in ("imported", "called") else field, path)
        else:
            self.attribution.add(field, path, owner)

    def _outside(self, path: str, state: str) -> None:
        if self._files.outside.counts(path, state):
            if self._files.outside.has_secret(path):
                self._chain.flag("incomplete", "it read a file with a secret in its path")
            else:
                self._chain.add_outside(path, state)


def _with_asides(
    marked: Mapping[str, Counter[str]], kinds: Mapping[str, str]
) -> Iterator[tuple[str, Counter[str], bool]]:
    """Add to each count whether a process was in an aside. Those of xdist's workers overlap."""
    asides = 0
    for mark, opened in marked.items():
        yield mark, opened, asides > 0
        asides += _ASIDE.get(kinds.get(mark, ""), 0)
