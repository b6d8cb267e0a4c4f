"""The tutorial's commands, run straight from its page, print what the page shows."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.docs.pages import DOCS, FENCE, ROOT
from tests.fakes.gpus import H100, FakeGpus

END_OF_STEP = "--- end of step ---"
# The page tells the reader that these will differ.
VARYING = re.compile(r"(?<=Commit: )\w{7}|(?<= in )\d+(?= s\b)")


@dataclass
class Step:
    commands: str
    outputs: list[str] = field(default_factory=list)


def read_steps(*, has_gpu):
    """Return each `sh` block, with the `text` blocks after it that apply to this kind of machine."""
    page = (DOCS / "start/tutorial.md").read_text()
    other_machine = "**Without a GPU**" if has_gpu else "**With a GPU**"
    steps = []
    for block in FENCE.finditer(page):
        _, language, text = block.groups()
        introduction = page[: block.start()].rstrip().rpartition("\n\n")[2]
        if language == "sh":
            steps.append(Step(text))
        elif not introduction.startswith(other_machine):
            assert language == "text"
            steps[-1].outputs.append(text)
    return steps


def shows(excerpt, printed):
    """Say whether the excerpt is a run of whole lines of the output. `[...]` stands for any text."""
    pieces = VARYING.sub("N", excerpt).replace("\n[...]\n", "\n[...]").split("[...]")
    return re.search("^" + ".*?".join(map(re.escape, pieces)), VARYING.sub("N", printed), re.M | re.S)


def test_it_installs_as_the_readme_does():
    # Installing takes a minute, so it is left to tests/installing/, which runs the README's commands.
    assert read_steps(has_gpu=False)[0].commands in (ROOT / "README.md").read_text()


@pytest.mark.parametrize("has_gpu", [False, True], ids=["without a GPU", "with a GPU"])
def test_the_commands_print_what_the_page_shows(has_gpu, tmp_path, monkeypatch):
    environment = {"HOME": str(tmp_path)}
    if has_gpu:
        FakeGpus(tmp_path / "bin", monkeypatch).install(H100)
    else:
        environment["CUDA_VISIBLE_DEVICES"] = ""
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    _, *steps = read_steps(has_gpu=has_gpu)
    # bash's -e ignores a failure before `&&`, so each step's last status is checked too.
    script = "".join(f"{step.commands}[ $? = 0 ]\necho '{END_OF_STEP}'\n" for step in steps)

    shell = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
    )

    assert shell.returncode == 0, shell.stdout + shell.stderr
    for step, printed in zip(steps, shell.stdout.split(f"{END_OF_STEP}\n")[:-1], strict=True):
        assert bool(step.outputs) == bool(printed), f"{step.commands}\nprinted:\n{printed}"
        for excerpt in step.outputs:
            assert shows(excerpt, printed), f"the page shows:\n{excerpt}\nbut the output is:\n{printed}"
