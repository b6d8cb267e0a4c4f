"""A terminal's job does not borrow a binary that was built from other sources."""

import os

import pytest

from bot.service.plan.stale_binaries import stale_binary
from pipelines.git import Git
from tests.bot.cli.checkout import Checkout

SOURCES = ("csrc/add.c", "csrc/util.cu", "csrc/common.h", "pkg/fast/impl.pyx", "api.proto", "pkg/plain.py")
BUILT = {
    "pkg/libadd.so": "",
    "pkg/fast/_x.so": "",
    "pkg/tool": "\x7fELF",
    "pkg/api_pb2.py": "",
    "pkg/data": "",
}
BINARIES = ["pkg/fast/_x.so", "pkg/libadd.so", "pkg/tool"]


@pytest.fixture
def checkout(tmp_path):
    checkout = Checkout(tmp_path, dict.fromkeys(SOURCES, "") | {".gitignore": "\n".join(BUILT)})
    checkout.write(BUILT)
    for names, moment in ((SOURCES, 1000), (BUILT, 2000)):
        for name in names:
            os.utime(checkout.path / name, (moment, moment))
    return checkout


def problem(checkout, commit="HEAD", changed=()):
    git = Git(checkout.path)
    return stale_binary(git, git.files(git.resolve(commit)), ["pkg"], changed)


@pytest.mark.parametrize(
    ("source", "stale"),
    [
        ("csrc/add.c", ["pkg/libadd.so"]),
        ("pkg/fast/impl.pyx", ["pkg/fast/_x.so"]),
        ("api.proto", ["pkg/api_pb2.py"]),
        ("csrc/util.cu", BINARIES),
        ("csrc/common.h", BINARIES),
        ("pkg/plain.py", []),
    ],
)
def test_each_binary_that_an_edit_may_affect_must_be_rebuilt(checkout, source, stale):
    checkout.commit({source: "edited"})

    for name in stale:
        assert problem(checkout).startswith(f"the borrowed {name} is older than {source}: rebuild it")
        (checkout.path / name).touch()
    assert problem(checkout) is None


def test_a_deleted_source_counts(checkout):
    checkout.git("rm", "--quiet", "csrc/add.c")
    checkout.commit({})

    assert "pkg/libadd.so is older than csrc/add.c" in problem(checkout, changed=["csrc/add.c"])


def test_a_fresh_build_does_not_stand_in_for_another_commits(checkout):
    checkout.commit({"csrc/add.c": "mended"})
    (checkout.path / "pkg/libadd.so").touch()

    assert problem(checkout) is None
    assert "whose csrc/add.c is not this commit's" in problem(checkout, "HEAD~")


def test_the_gate_waits_until_it_is_rebuilt(checkout):
    table = (
        "version: 1\nborrow: [pkg]\nplatforms: {cpu: {}}\nstages: [{name: Check, platform: cpu, run: 'true'}]"
    )
    checkout.commit({"test_lists/stages.yml": table})
    checkout.write({"csrc/mul.c": "new and untracked"})
    waiting = checkout.stagebot("run")
    for name in BINARIES:
        (checkout.path / name).touch()

    assert "pending" in waiting.stdout and "older than csrc/mul.c" in waiting.stdout
    assert checkout.json("run", status=0)["gate"] == "success"
