"""A day in a repository, played through the real service, with markup wherever people can write."""

from dataclasses import dataclass
from datetime import datetime

from fastapi import FastAPI

from bot.settings import Settings
from bot.store.database import Database
from bot.store.models import Job
from bot.web.mount import mount_pages
from pipelines.worker.protocol.junit_writer import junit_xml
from pipelines.worker.protocol.spec_and_report import JUNIT_FILE, LOG_FILE, EntryReport, TestReport
from tests.bot.project import FILES, WAIVERS, edit
from tests.bot.service_harness import REPOSITORY
from tests.fakes.executor import FakeExecutor

MARKUP = "</pre></title>\"'><img src=x onerror=planted=1><script>planted=1</script>{{7*7}}"
TOKEN = "a-page-token-for-tests"
# Only the pages know this one, so that nothing but they can have hidden it.
SECRET = "jenkins&<secret>-0123456789"
FAILING = f"test_moe.py::test_route[{MARKUP}]"
FLAKY = "test_llama.py::test_sampling"
LOG = f"collected 4 items\n\x1b[31mFAILED\x1b[0m {MARKUP}\ntoken={SECRET}\ncaf\u00e9\n"

# The pipelines, in the order that `play` starts them.
BASE, FAILED, FIXED, SKIPPED, PAYING, LAST_MERGE, UNMERGED_SKIP, RUNNING, WAITING = range(1, 10)


@dataclass
class Scene:
    database: Database
    executor: FakeExecutor
    home: object
    now: datetime

    def app(self, *, executor=None, clock=None, **settings):
        app = FastAPI(openapi_url=None)
        mount_pages(
            app,
            settings=Settings(**{"home": self.home, "jenkins_token": SECRET} | settings),
            database=self.database,
            executor=executor or self.executor,
            clock=clock or (lambda: self.now),
        )
        return app

    def job(self, pipeline, stage):
        with self.database.read() as session:
            return (
                session.query(Job.id).filter_by(pipeline_id=pipeline, shard=stage, purpose="verdict").scalar()
            )

    def job_path(self, pipeline, stage):
        return f"/pipelines/{pipeline}/jobs/{self.job(pipeline, stage)}"


def play(bot, executor):
    waivers = f"full:sm90/test_llama.py::test_it SKIP ({MARKUP}) owner=@maintainer expires=2026-01-01\n"
    waivers += "test_wide.py XFAIL (wrong on two GPUs)\n"
    files = FILES | {WAIVERS: waivers}
    files["tests/test_llama.py"] += "\n\ndef test_sampling():\n    pass\n"
    repo = bot.github.create_repository(REPOSITORY, files)
    executor.outcomes["test_wide.py"] = lambda spec, entry: "failed" if entry.probe else "waived"
    # These two rerun for any new file in lib/.
    reads = {"imported": ("lib/core.py",), "listed": ("lib",)}
    executor.inputs = {"test_core.py": reads, "test_kernel.py": reads}

    def timed(action):
        """Let each phase take two minutes."""
        executor.hold()
        action()
        while running := executor.running:
            bot.clock.advance(minutes=2)
            for stage in running:
                executor.end(stage, seconds=120)
            bot.settle()
        executor.release()

    timed(lambda: repo.push("main", edit("core")))
    pr = repo.open_pull_request(edit("moe") | edit("llama") | {f"lib/{MARKUP.replace('/', '')}.py": ""})
    executor.outcomes |= {"test_moe.py": _failures, "test_llama.py": _flake}
    timed(lambda: pr.comment("/bot run --disable-fail-fast"))
    del executor.outcomes["test_moe.py"], executor.outcomes["test_llama.py"]
    pr.push(edit("moe", "fixed"))
    timed(lambda: pr.comment("/bot run"))

    bot.clock.advance(days=1)
    urgent = repo.open_pull_request(edit("core", "urgent"))
    urgent.comment(f"/bot skip --comment {_quoted(f'{MARKUP} {SECRET}')}")
    executor.outcomes["test_kernel.py"] = "failed"
    timed(urgent.merge)
    del executor.outcomes["test_kernel.py"]
    timed(lambda: repo.push("main", edit("core", "repaired")))
    repo.open_pull_request(edit("core", "later")).comment('/bot skip --comment "the GPUs are busy"')

    executor.hold("H100")
    executor.room = 2
    repo.open_pull_request(edit("core", "running")).comment("/bot run")
    repo.open_pull_request(edit("core", "waiting")).comment("/bot run")
    bot.wait(minutes=3)

    for job in executor.specs:
        executor.output(job).mkdir(parents=True, exist_ok=True)
        (executor.output(job) / LOG_FILE).write_text(LOG, encoding="utf-8")
        tests = [TestReport(id=FAILING, outcome="failed", message=SECRET, details=SECRET)]
        (executor.output(job) / JUNIT_FILE).write_text(junit_xml({"stage": tests}), encoding="utf-8")
    context = bot.context
    return Scene(context.database, executor, context.settings.home, bot.clock())


def _quoted(text):
    return '"' + text.replace('"', "") + '"'


def _failures(spec, entry):
    def failed(name, message, cause="unknown", **fields):
        return TestReport(id=name, outcome="failed", message=message, cause=cause, **fields)

    tests = (
        TestReport(id="test_moe.py::test_it", outcome="passed", seconds=2),
        failed(
            FAILING, f"ValueError: {MARKUP} at 0x7f0000001111", details=f"E   {MARKUP}\nE   {SECRET} \udc80"
        ),
        failed("test_moe.py::test_route[plain]", f"ValueError: {MARKUP} at 0x7f0000002222"),
        failed("test_moe.py::test_hang", "it ran for over 60 minutes", cause="timeout"),
    )
    return EntryReport(entry=entry.text, outcome="failed", seconds=90, message=tests[1].message, tests=tests)


def _flake(spec, entry):
    tests = (
        TestReport(id=FLAKY, outcome="flaky", message="assert 3 == 4", attempts=2),
        TestReport(id="test_llama.py::test_it", outcome="waived"),
    )
    return EntryReport(entry=entry.text, outcome="passed", seconds=60, tests=tests)
