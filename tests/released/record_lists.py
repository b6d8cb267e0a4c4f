"""Saves stage tables, lists and waiver files with what a release made of them."""

import sys
import tempfile
from pathlib import Path

from tests.released.archive import without_this_machine, write_json
from tests.released.installation import Installation, git, write_files
from tests.released.sample_project import FILES

COMMANDS = ["check", "map --stages *", "map --tests test_scale --explain", "waivers", "waivers --matrix"]


def by_hand(stagebot):
    write_files(stagebot.checkout, FILES)
    git(stagebot.checkout, "init", "--quiet")
    add = ("waivers", "add", "--reason", "a reason (with #1)")
    stagebot.run(*add, "test_core.py::test_fl*", "--sm", "100-121", "--marker", "UNSTABLE", "--owner", "@ci")
    stagebot.run(*add, "test_parallel.py", "--scope", "DGX_H100", "--error", 'a "quoted" text')
    stagebot.run(*add, "--model", "llama", "--scope", "B200-PyTorch-2", "--expires", "2099-02-03")


def by_init(stagebot):
    write_files(stagebot.checkout, {name: text for name, text in FILES.items() if name.endswith(".py")})
    git(stagebot.checkout, "init", "--quiet")
    stagebot.run("init", "--setup", "true")
    stagebot.run("waivers", "add", "tests/test_llama.py::test_scale", "--reason", "wrong scale")


def main(target):
    for write in (by_hand, by_init):
        with tempfile.TemporaryDirectory() as scratch:
            stagebot = Installation(Path(scratch))
            write(stagebot)
            names = git(stagebot.checkout, "ls-files", "--others", "--exclude=__pycache__", "--exclude=.*")
            files = {
                name: without_this_machine((stagebot.checkout / name).read_text(), scratch)
                for name in names.splitlines()
            }
            write_json(target / write.__name__ / "files.json", files)
            shown = {f"stagebot {line}": stagebot.json(line) for line in COMMANDS}
            write_json(target / write.__name__ / "shown.json", shown)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
