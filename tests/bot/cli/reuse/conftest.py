import json
import os

import pytest

from bot.cli.main import main
from tests.bot.cli.checkout import Checkout
from tests.pipelines.worker.job_harness import QUICK_PYTEST, write

TABLE = """\
version: 1
platforms: {{cpu: {{}}}}
stages:
{builds}- {{name: CPU-Tests, platform: cpu, list: l0{stage}}}
{rules}"""


class Project:
    """A real repository on its main branch, with one stage. Commands run in this process."""

    def __init__(self, folder, monkeypatch, capsys):
        self._folder, self._monkeypatch, self._capsys = folder, monkeypatch, capsys
        self.outside = folder / "outside"
        self.outside.mkdir()
        monkeypatch.setenv("STAGEBOT_HOME", str(folder / "home"))
        monkeypatch.setenv("STAGEBOT_RETRY_MINUTES", "0")

    def create(self, files, entries=(".",), *, stage="", builds="", rules=""):
        catalog = {
            "test_lists/stages.yml": TABLE.format(stage=stage, builds=builds, rules=rules),
            "test_lists/test-db/l0.yml": f"version: 0.0.1\nl0:\n- tests: {json.dumps(list(entries))}\n",
        }
        self.checkout = Checkout(
            self._folder, catalog | {"pytest.ini": QUICK_PYTEST, "docs/guide.md": "A.\n"}
        )
        self._monkeypatch.chdir(self.checkout.path)
        self.change(files)

    def change(self, files):
        """Commit texts. None removes a file, and a tuple is a link's target."""
        for name, text in files.items():
            path = self.checkout.path / name
            path.unlink(missing_ok=True)
            if isinstance(text, str):
                write(self.checkout.path, {name: text})
            elif text:
                path.parent.mkdir(parents=True, exist_ok=True)
                os.symlink(*text, path)  # noqa: PTH211
        self.checkout.commit({})

    def stagebot(self, *words):
        main([*words, "--json"])
        output, self.reply = self._capsys.readouterr()
        return json.loads(output)

    def gate(self):
        return self.stagebot("run")["gate"]

    def reruns(self):
        """Return why each entry would run."""
        entries = (entry for stage in self.stagebot("plan")["stages"] for entry in stage["entries"])
        return {entry["entry"]: entry["why"] for entry in entries if entry["action"] == "run"}


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    return Project(tmp_path, monkeypatch, capsys)
