"""Small repositories with random faults, on the base and in a change."""

import random
from dataclasses import dataclass, field, replace

from tests.bot.project import CPU_LIST, TABLE, listing
from tests.pipelines.worker.job_harness import QUICK_PYTEST

STAGES = "version: 1\nplatforms: {cpu: {}}\nstages:\n  - {name: CPU-All, platform: cpu, list: l0_cpu}\n"
HELPERS = """\
import os, pathlib
state = set()

def touch(name): pathlib.Path(name).touch()
def exists(name): return os.path.exists(name)

def cold(name):
    was_cold = not exists(name)
    touch(name)
    return was_cold
"""
CONFTEST = """\
import pytest

def pytest_collection_modifyitems(items):
    for item in list(items):
        pass
"""
# Two fixed groups of files make xdist's schedule the same each time. So that the workers do not race, each
# group has its own files in the checkout.
XDIST_ARGS = ["-n", "2", "--dist=loadgroup"]
XDIST_HELPERS = """
def group(file): return str(ord(file.rpartition("/")[2][len("test_")]) % 2)
def own(name): return name if "/" in name else name + group(os.environ["PYTEST_CURRENT_TEST"])
def touch(name): pathlib.Path(own(name)).touch()
def exists(name): return os.path.exists(own(name))
"""
XDIST_CONFTEST = """
def pytest_itemcollected(item):
    import lib
    item.add_marker(pytest.mark.xdist_group(lib.group(item.nodeid)))
"""
# A fault is a line for one test, and perhaps a line for a later one. Both may lie in one file.
SINGLES = (
    "assert False, 'bug {name}'",
    "assert False, 'a common bug'",
    "assert not cold('cache-{name}'), 'cold {name}'",
    "os._exit(7)",
    # It fails once in each home, and never under the plain pytest that it is compared with.
    "assert not ('FLAKES' in os.environ and cold(os.environ['FLAKES'] + '{name}')), 'flake {name}'",
)
PAIRS = (
    ("state.add('{name}')", "assert '{name}' not in state, 'polluted {name}'"),
    ("touch('left-{name}')", "assert not exists('left-{name}'), 'left {name}'"),
)
NEEDS = (
    ("state.add('{name}')", "assert '{name}' in state, 'needs {name}'"),
    ("touch('made-{name}')", "assert exists('made-{name}'), 'needs {name}'"),
)
HIDING = (
    "if item.name == {test!r}: item.add_marker(pytest.mark.skip())",
    "if item.name == {test!r}: items.remove(item)",
)


@dataclass
class Commit:
    # By file, its tests. By test, the lines that it runs: in its own source, or in the library.
    files: dict
    in_tests: dict = field(default_factory=dict)
    in_library: dict = field(default_factory=dict)
    on_import: dict = field(default_factory=dict)
    hidden: dict = field(default_factory=dict)
    # The files in the order of their entries; None for one entry of the whole folder.
    listed: list | None = None

    def copy(self):
        copies = {
            name: {k: list(v) for k, v in value.items()}
            for name, value in vars(self).items()
            if name != "listed"
        }
        return replace(self, **copies, listed=self.listed and list(self.listed))

    @property
    def order(self):
        return [test for file in self.listed or sorted(self.files) for test in self.files[file]]

    def tree(self, *, xdist=False):
        def body(lines):
            return "".join(f"    {line}\n" for line in lines) or "    pass\n"

        library = HELPERS + "".join(
            f"\ndef in_{test}():\n{body(self.in_library.get(test, ()))}" for test in sorted(self.order)
        )
        tree = {
            TABLE: STAGES,
            CPU_LIST: listing("l0_cpu", ({}, self.listed or ["."])),
            "pytest.ini": QUICK_PYTEST,
            "lib.py": library,
            "conftest.py": CONFTEST + "".join(f"        {line}\n" for (line,) in self.hidden.values()),
        }
        if xdist:
            tree[TABLE] = STAGES.replace("l0_cpu}", f"l0_cpu, args: {XDIST_ARGS}}}")
            tree["pytest.ini"] = QUICK_PYTEST.replace("-p no:xdist ", "")
            tree["lib.py"] += XDIST_HELPERS
            tree["conftest.py"] += XDIST_CONFTEST
        for file, tests in self.files.items():
            source = "from lib import *\n" + "".join(f"{line}\n" for line in self.on_import.get(file, ()))
            for test in tests:
                source += f"\ndef {test}():\n{body([*self.in_tests.get(test, ()), f'in_{test}()'])}"
            tree[f"tests/{file}"] = source
        return tree


def base_and_change(seed):
    draw = random.Random(seed)
    letters = "bcd"[: draw.randint(2, 3)]
    base = Commit({f"test_{x}.py": [f"test_{x}{n}" for n in range(draw.randint(2, 3))] for x in letters})
    if draw.random() < 0.6:
        base.listed = draw.sample(sorted(base.files), len(letters))
    for number in range(draw.randint(0, 2)):
        _add_pair(draw, base, draw.choice(NEEDS), f"need{number}")
    if draw.random() < 0.4:
        _add_fault(draw, base, "old")

    change = base.copy()
    for number in range(draw.randint(0, 2)):
        draw.choice([_add_fault, _add_fault, _add_fault, _hide, _take_away, _add_test, _reorder])(
            draw, change, f"new{number}"
        )
    return base, change


def _put(draw, commit, test, line, *, first=False):
    lines = draw.choice([commit.in_tests, commit.in_library, commit.in_library]).setdefault(test, [])
    lines.insert(0 if first else len(lines), line)


def _add_pair(draw, commit, pair, name):
    first, second = sorted(draw.sample(commit.order, 2), key=commit.order.index)
    # What a test leaves behind does not depend on whether it goes on to flake.
    commit.in_tests.setdefault(first, []).insert(0, pair[0].format(name=name))
    _put(draw, commit, second, pair[1].format(name=name))


def _add_fault(draw, commit, name):
    kind = draw.randrange(len(SINGLES) + len(PAIRS) + 2)
    if kind < len(SINGLES):
        _put(draw, commit, draw.choice(commit.order), SINGLES[kind].format(name=name))
    elif kind == len(SINGLES):
        commit.on_import.setdefault(draw.choice(sorted(commit.files)), []).append(f"state.add('{name}')")
        _put(draw, commit, draw.choice(commit.order), PAIRS[0][1].format(name=name))
    else:
        _add_pair(draw, commit, draw.choice(PAIRS), name)


def _hide(draw, commit, name):
    test = draw.choice(commit.order)
    commit.hidden.setdefault(test, [draw.choice(HIDING).format(test=test)])


def _take_away(draw, commit, name):
    tests = commit.files[draw.choice(sorted(commit.files))]
    if len(tests) > 1:
        tests.remove(draw.choice(tests))


def _add_test(draw, commit, name):
    tests = commit.files[draw.choice(sorted(commit.files))]
    tests.insert(draw.randint(0, len(tests)), f"test_{name}")
    _add_fault(draw, commit, name)


def _reorder(draw, commit, name):
    """Shuffle the list; without one, move a file to another place in the alphabet."""
    if commit.listed:
        draw.shuffle(commit.listed)
        return
    old, new = draw.choice(sorted(commit.files)), f"test_{draw.choice('az')}_{name}.py"
    commit.files[new], commit.on_import[new] = commit.files.pop(old), commit.on_import.pop(old, [])
