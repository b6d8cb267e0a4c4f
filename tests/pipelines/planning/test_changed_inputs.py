"""Which changes reach which records."""

import random

import pytest

from pipelines.git import Git
from pipelines.planning.changed_inputs import InputChecker
from pipelines.planning.differences import difference
from pipelines.planning.input_rules import InputRules
from pipelines.worker.observing.record_chain import RecordChain
from pipelines.worker.protocol.input_records import InputRecord, record_id

FILE, EDITED = "100644 blob 1", "100644 blob 2"
TREE = dict.fromkeys(["lib/m.py", "data/a.json", "tests/test_a.py", "README.md"], FILE)


def checker(records, variables=None):
    return InputChecker(InputRules(), lambda keys: records, variables or {})


def reason(fields, changes):
    record = InputRecord(**fields)
    new = {path: identity for path, identity in (TREE | changes).items() if identity}
    found = checker({record_id(record): record}).file_change([record_id(record)], difference(TREE, new))
    return found and (found.kind, found.detail)


SEARCH = {"searched": ("tests",), "patterns": ("test_*.py", "test*.txt")}


@pytest.mark.parametrize(
    ("fields", "counts", "does_not"),
    [
        ({"read": ("data/a.json",)}, {"data/a.json": EDITED}, {"data/b.json": FILE}),
        ({"imported": ("lib/m.py",)}, {"lib/m.py": None}, {"README.md": EDITED}),
        ({"probed": ("data/a.json",)}, {"data/a.json": "100755 blob 1"}, {"data/a.json": EDITED}),
        ({"probed": ("local.cfg",)}, {"local.cfg": FILE}, {"other.cfg": FILE}),
        ({"listed": ("data",)}, {"data/b.json": FILE}, {"data/a.json": EDITED, "lib/n.py": FILE}),
        ({"sought": ("lib/m",)}, {"lib/m/__init__.py": FILE}, {"lib/n.py": FILE, "lib/m.txt": FILE}),
        ({"sought": ("lib/m",)}, {"lib/m.cpython-312-x86_64-linux-gnu.so": FILE}, {"m.py": FILE}),
        (SEARCH, {"tests/sub/test_b.py": FILE}, {"tests/notes.md": FILE, "test_c.py": FILE}),
        (SEARCH | {"is_rest": True}, {"tests/test_doc.txt": FILE}, {"tests/test_b.py": FILE}),
        ({}, {"link": "120000 blob 1"}, {"file": FILE}),
        ({}, {"vendor": "160000 commit 1"}, {"file": FILE}),
        ({}, {"a.dist-info/entry_points.txt": FILE}, {"entry_points.txt": FILE}),
        ({}, {"data/.gitattributes": FILE}, {".gitignore": FILE}),
    ],
)
def test_a_change_counts_only_if_it_touches_an_input(fields, counts, does_not):
    assert reason(fields, counts) == ("file", *counts)
    assert reason(fields, does_not) is None


def test_a_program_may_notice_any_new_file_but_a_test_file():
    assert reason({"program": "sh"}, {"flag": FILE}) == ("program", "flag")
    assert reason({"program": "sh"}, {"README.md": EDITED, "tests/test_b.py": FILE}) is None


def test_an_incomplete_or_missing_record_falls_back_to_the_whole_tree():
    assert reason({"incomplete": "it ran git"}, {"README.md": EDITED}) == ("incomplete", "README.md")
    assert reason({"incomplete": "it ran git"}, {}) is None
    assert reason({"parent": "lost"}, {"README.md": EDITED}) == ("incomplete", "README.md")
    assert checker({}).file_change([], difference(TREE, {})).kind == "incomplete"


@pytest.mark.parametrize(
    ("read", "changed", "counts"),
    [
        (("MODELS",), "MODELS", True),
        (("MODELS",), "OTHER", False),
        ((), "NCCL_DEBUG", True),
        (("TQDM_*",), "TQDM_DISABLE", True),
        (("TQDM_*",), "OTHER", False),
        (("*",), "OTHER", True),
    ],
)
def test_a_variable_counts_if_it_was_read_or_steers_native_code(read, changed, counts):
    root = InputRecord(platform="cpu", environment={"MODELS": "1"})
    record = InputRecord(parent=record_id(root), variables=read)
    records = {record_id(one): one for one in (root, record)}
    found = checker(records, {"cpu": {"MODELS": "1", changed: "2"}}).machine_change([record_id(record)])
    assert (found and found[:2]) == (("variable", changed) if counts else None)


def test_git_reports_modes_links_submodules_folders_and_odd_names(tmp_path):
    git = Git(tmp_path)
    git.run("init", "--quiet")
    (tmp_path / "content").write_text("same")
    blob = git.run("hash-object", "-w", "content")

    def tree(*rows):
        git.run("read-tree", "--empty")
        for row in rows:
            git.run("update-index", "--add", "--cacheinfo", row)
        return git.run("write-tree")

    old = tree(f"100644,{blob},one", f"160000,{'1' * 40},sub", f"100644,{blob},was")
    odd = "new/tw\to \u00e9"
    new = tree(f"100755,{blob},one", f"160000,{'2' * 40},sub", f"100644,{blob},{odd}", f"100644,{blob},was/x")
    found = git.difference(old, new)
    assert found.files == (odd, "one", "sub", "was", "was/x")
    assert (found.moved, found.sweeping) == (("new", odd, "one", "was", "was/x"), ("sub",))
    assert git.difference(old, "0" * 40) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_link_of_a_long_chain_holds_exactly_while_all_that_was_read_before_it_does(seed):
    draw, records = random.Random(seed), {}
    tree = {f"file{n}": FILE for n in range(3000)}
    chain, read, links = RecordChain(records, ""), set(), []
    for _ in range(1500):
        for path in draw.sample(sorted(tree), draw.randint(0, 1)):
            chain.add(draw.choice(["read", "imported", "called"]), path)
            read.add(path)
        links.append((chain.link(), frozenset(read)))
    assert sum(len(one.read + one.imported + one.called) for one in records.values()) <= 1500

    shared = checker(records)
    for edited in (draw.sample(sorted(tree), 3) for _ in range(5)):
        changes = difference(tree, tree | dict.fromkeys(edited, EDITED))
        for keys, before in draw.sample([link for link in links if link[1]], 100):
            assert (shared.file_change(keys, changes) is None) == before.isdisjoint(edited)
