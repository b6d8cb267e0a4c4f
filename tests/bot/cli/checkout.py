"""A real checkout, and the real `stagebot` command in it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import bot

# The command must be the one under test, whatever is installed and whatever the checkout holds.
_START = (
    f"import sys; sys.path[0] = {str(Path(bot.__file__).parent.parent)!r}; from bot.cli.main import "
    "main; sys.exit(main())"
)
COMMAND = [sys.executable, "-c", _START]


class Checkout:
    def __init__(self, folder, files):
        self.path, self.home = folder / "a checkout", folder / "home"
        self.path.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")
        self.commit(files)

    def git(self, *words):
        identity = ["-c", "user.name=tests", "-c", "user.email=tests@localhost", "-c", "commit.gpgsign=false"]
        return subprocess.run(
            ["git", *identity, *words], cwd=self.path, check=True, capture_output=True, text=True
        ).stdout

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "A change")

    def branch(self, name, files):
        self.git("switch", "--quiet", "--create", name)
        self.commit(files)

    def start(self, *words, **variables):
        environment = {**os.environ, "STAGEBOT_HOME": str(self.home), **variables}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # A shell starts its background commands with Ctrl-C ignored, and stagebot would respect that.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen([*COMMAND, *words], cwd=self.path, env=environment, text=True, **options)

    def stagebot(self, *words, **variables):
        process = self.start(*words, **variables)
        output, errors = process.communicate(timeout=300)
        assert "Traceback (most recent" not in errors or "--detailed-log" in words, errors
        return subprocess.CompletedProcess(words, process.returncode, output, errors)

    def json(self, *words, status, **variables):
        done = self.stagebot(*words, "--json", **variables)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)


def outcomes_of(document):
    return {
        test["id"]: (test["outcome"], test["cause"])
        for stage in document["stages"]
        for test in stage["tests"]
    }


def actions_of(document):
    return {
        entry["action"]
        for stage in document["stages"]
        if stage["state"] != "not_run"
        for entry in stage["entries"]
    }
