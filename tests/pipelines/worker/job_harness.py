"""A real repository and an executor, for tests that run real jobs."""

import itertools
import os
import shlex
import subprocess
import textwrap
import time
from importlib.metadata import entry_points
from pathlib import Path

from pipelines.executors.local import LocalExecutor
from pipelines.worker.protocol.codec import read_report
from pipelines.worker.protocol.input_records import record_id
from pipelines.worker.protocol.spec_and_report import EntrySpec, JobSpec

# Other plugins of the environment would only add to the start-up of each job.
QUICK_PYTEST = (
    "[pytest]\naddopts = " + "".join(f"-p no:{p.name} " for p in entry_points(group="pytest11")) + "\n"
)


def wait_for(condition, seconds=90):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def is_running(pid):
    """A zombie that nobody has reaped does not count."""
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def git(folder, *arguments):
    identity = ["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.org"]
    settings = [*identity, "-c", "commit.gpgsign=false", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", *settings, *arguments], cwd=folder, text=True).strip()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def commit(folder, files):
    write(folder, files)
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "Change")
    return git(folder, "rev-parse", "HEAD")


def entry(text, **fields):
    """Make an entry from its line: the targets, then the options."""
    words = shlex.split(text)
    targets = tuple(itertools.takewhile(lambda word: not word.startswith("-"), words))
    return EntrySpec(text=text, targets=targets, options=tuple(words[len(targets) :]), **fields)


class JobOutput:
    """A job's output, arranged for assertions."""

    def __init__(self, folder):
        self.folder = folder
        self.report = read_report(folder)
        self.log = (folder / "job.log").read_text(errors="replace")
        self.entries = {entry.entry: entry for entry in self.report.entries}
        self.tests = {test.id: test for entry in self.report.entries for test in entry.tests}

    def outcomes(self, text):
        return {test.id: test.outcome for test in self.entries[text].tests}

    def recorded(self, text, field):
        """Return one field of all of an entry's records, as a set."""
        records = {record_id(record): record for record in self.report.records}
        keys, found = list(self.entries[text].inputs), set()
        for key in keys:
            keys += filter(None, [records[key].parent])
            value = getattr(records[key], field)
            found |= {value} - {""} if isinstance(value, str) else set(value)
        return found


class JobHarness:
    """Runs real jobs on a repository. Every path has a space in it. Jobs can write to `notes`, as $NOTES."""

    def __init__(self, folder, monkeypatch, make_executor=LocalExecutor):
        self.home = folder / "the [home]"
        self.repository = folder / "the repository"
        self.notes = folder / "the notes"
        self.notes.mkdir()
        monkeypatch.setenv("NOTES", str(self.notes))
        # All instances share one copy of the worker, which is then compiled once.
        (folder.parent / "workers").mkdir(exist_ok=True)
        self.home.mkdir()
        (self.home / "workers").symlink_to(folder.parent / "workers")
        self.executor = make_executor(self.home)
        self.jobs = []
        self.commit({"pytest.ini": QUICK_PYTEST})

    def commit(self, files):
        self.head = commit(self.repository, files)

    def spec(self, *entries, **fields):
        self.jobs.append(f"job-{len(self.jobs) + 1}")
        if "run" in fields and not entries:
            entries = [EntrySpec(text="CPU-Build")]
        defaults = {
            "id": self.jobs[-1],
            "stage": "CPU-PyTorch-1",
            "platform": "cpu",
            "local_repository": str(self.repository),
            "clone_url": str(self.repository),
            "commit": self.head,
            "entries": tuple(entry(e) if isinstance(e, str) else e for e in entries),
        }
        return JobSpec(**defaults | fields)

    def start(self, *entries, **fields):
        spec = self.spec(*entries, **fields)
        assert self.executor.submit(spec)
        return spec.id

    def state(self, job):
        return self.executor.poll([job])[job]

    def finish(self, job):
        wait_for(lambda: self.state(job) == "ended")
        return JobOutput(self.executor.output(job))

    def run(self, *entries, **fields):
        return self.finish(self.start(*entries, **fields))

    def note(self, name):
        """Wait for a job to write a note that ends in a line break, and return its words."""
        path = self.notes / name
        wait_for(lambda: path.exists() and path.read_text().endswith("\n"))
        return path.read_text().split()

    def hold(self, name):
        """Return a command that blocks until `release(name)`."""
        os.mkfifo(self.notes / name)
        return f'cat "$NOTES/{name}"'

    def release(self, name):
        (self.notes / name).write_text("")

    def close(self):
        for job in self.jobs:
            self.executor.cancel(job)
        wait_for(lambda: not {"running", "queued"} & set(self.executor.poll(self.jobs).values()))
