"""Polling and stopping, in every state that a job can be in."""

from types import SimpleNamespace

import pytest

from pipelines.executors.base import ExecutorError
from pipelines.executors.jenkins import Timings
from pipelines.executors.jenkins.http_client import JenkinsClient
from pipelines.executors.jenkins.job_definition import COMMIT, JOB, PARAMETERS
from tests.fakes.jenkins.model import Build
from tests.pipelines.executors.jenkins.conftest import ending, spec, state

REAL_TIMINGS = Timings(download_wait=60)
FINISHED = {"building": False, "in_progress": False, "result": "SUCCESS"}


def add_builds(fake, names, **fields):
    """Put builds in place as if an earlier replica had triggered them."""
    job = fake.jobs[fake.job]
    for name in names:
        parameters = dict.fromkeys(PARAMETERS, "large") | {JOB: name, COMMIT: "c"}
        job.builds[job.next_number] = Build(job.next_number, job, parameters, **fields)
        job.next_number += 1


def posts(fake):
    return [path.rpartition("/")[2] for method, path, _ in fake.requests if method == "POST"]


@pytest.mark.parametrize("count", [1, 2000])
def test_polling_costs_two_requests_a_second_however_many_builds_run(fake, clock, tmp_path, count):
    jobs = [f"job-{number}" for number in range(count)]
    add_builds(fake, jobs, description="Agent: node-1\n")
    executor = fake.executor(tmp_path, timings=REAL_TIMINGS)
    executor.poll(jobs)
    fake.requests.clear()
    for _ in range(12):
        clock.sleep(0.25)
        assert set(executor.poll(jobs).values()) == {"running"}

    assert len(fake.requests) == 2 * 3


@pytest.fixture
def listings(monkeypatch):
    """The number of builds in each answer of Jenkins. `before` can change Jenkins ahead of each request."""
    listings = SimpleNamespace(sizes=[], before=lambda: None)
    read = JenkinsClient.read

    def counting(client, path, tree):
        listings.before()
        answer = read(client, path, tree)
        listings.sizes.append(len(answer.get("allBuilds", answer.get("builds", ()))))
        return answer

    monkeypatch.setattr(JenkinsClient, "read", counting)
    return listings


def test_the_history_is_read_in_pages_and_a_failed_page_does_not_start_it_again(fake, executor, listings):
    add_builds(fake, map(str, range(1000)), **FINISHED)
    listings.before = lambda: len(listings.sizes) == 3 and not fake.faults_injected and fake.fail("GET", "")
    with pytest.raises(ExecutorError, match="502"):
        executor.submit(spec("0"))

    assert executor.submit(spec("0")) and not fake.items
    assert max(listings.sizes) == 200 and sum(listings.sizes) < 1200


@pytest.mark.parametrize(("deleted", "added"), [(5, 0), (150, 0), (0, 150), (30, 20)])
def test_no_build_is_missed_when_others_come_and_go_between_pages(fake, executor, listings, deleted, added):
    old = [f"old-{number}" for number in range(500)]
    add_builds(fake, [*old, *map(str, range(150))], **FINISHED)

    def shift():
        if len(listings.sizes) == 1:
            for number in range(deleted):
                del fake.jobs[fake.job].builds[501 + number]
            add_builds(fake, [f"new-{number}" for number in range(added)], **FINISHED)

    listings.before = shift

    assert all(executor.submit(spec(job)) for job in [*old, *(f"new-{number}" for number in range(added))])
    assert not fake.items


def test_old_builds_are_followed_as_they_start_and_are_deleted(fake, executor):
    jobs = [f"job-{number}" for number in range(300)]
    add_builds(fake, ["", *jobs[:5], *jobs])
    assert set(executor.poll(jobs).values()) == {"queued"}
    builds = fake.jobs[fake.job].builds
    builds[20].description = "Agent: node-1\n"
    del builds[21]
    add_builds(fake, ["new"])

    states = executor.poll([*jobs, "new"])

    assert states == dict.fromkeys([*jobs, "new"], "queued") | {"job-13": "running", "job-14": "unknown"}


@pytest.mark.parametrize("older", [0, 60])
def test_a_build_first_seen_without_its_parameters_is_found_behind_newer_ones(fake, executor, older):
    old, beside, newer = ([f"{age}-{number}" for number in range(60)] for age in ("old", "beside", "newer"))
    add_builds(fake, [*old[:older], "just made", *beside])
    build = fake.jobs[fake.job].builds[older + 1]
    parameters, build.parameters = build.parameters, {}
    executor.poll(beside)
    build.parameters = parameters
    add_builds(fake, newer)

    assert state(executor, "just made") == "queued"


def test_builds_of_a_job_made_anew_are_not_taken_for_those_that_had_their_numbers(fake, executor):
    old, new = ([f"{age}-{number}" for number in range(300)] for age in ("old", "new"))
    add_builds(fake, old)
    executor.poll(old)
    fake.jobs[fake.job].builds.clear()
    fake.jobs[fake.job].next_number = 1
    add_builds(fake, [*new, "one more"])

    assert executor.poll(old + new) == dict.fromkeys(old, "unknown") | dict.fromkeys(new, "queued")


def test_an_old_build_is_followed_past_any_number_of_newer_ones(fake, executor):
    fake.script.hold()
    executor.submit(spec("old"))
    assert state(executor, "old") == "running"
    add_builds(fake, map(str, range(500)), **FINISHED)
    assert state(executor, "old") == "running"
    fake.script.release()

    assert ending(executor, "old").complete
    assert executor.submit(spec("0")) and len(fake.items) == 1


@pytest.mark.parametrize(
    ("building", "in_progress", "result"),
    [(True, True, "UNSTABLE"), (False, True, "SUCCESS"), (False, False, None)],
)
def test_a_build_has_ended_only_when_jenkins_has_done_with_it(fake, executor, building, in_progress, result):
    add_builds(fake, ["a"], building=building, in_progress=in_progress, result=result, description="Agent: x")

    assert state(executor, "a") == "running"


def test_an_item_that_has_left_the_queue_is_not_lost_while_its_build_is_made(fake, clock, executor):
    fake.gap_seconds = 30
    executor.submit(spec("a"))
    for _ in range(29):
        assert state(executor, "a") == "queued"
        clock.sleep(1)
    clock.sleep(1)

    assert ending(executor, "a").complete


def test_a_build_is_found_after_its_queue_item_has_expired(fake, clock, executor):
    fake.hold_queue()
    executor.submit(spec("a"))
    fake.release_queue()
    clock.sleep(301)

    assert ending(executor, "a").complete


def test_an_item_that_someone_else_cancels_is_an_infrastructure_error(fake, executor):
    fake.hold_queue()
    executor.submit(spec("a"))
    fake.cancel_item(fake.queue[0])
    report = ending(executor, "a")

    assert (report.error, report.infrastructure) == ("the build was cancelled in Jenkins's queue", True)
    assert executor.submit(spec("a")) and not fake.queue


def test_an_item_that_never_starts_is_taken_back(fake, clock, tmp_path):
    executor = fake.executor(tmp_path, queue_seconds=120)
    fake.hold_queue()
    executor.submit(spec("a"))
    clock.sleep(121)
    report = ending(executor, "a")

    assert (report.error, report.infrastructure) == ("Jenkins did not start the build within 2 min", True)
    assert not fake.queue


def test_a_build_that_someone_else_aborts_is_an_infrastructure_error(fake, executor):
    fake.script.hold()
    executor.submit(spec("a"))
    fake.abort(fake.build_of("a"))
    report = ending(executor, "a")

    assert (report.error, report.infrastructure) == ("build 1 was aborted in Jenkins", True)
    assert report.machine.node == "node-1"


def test_an_outage_is_an_error_and_work_goes_on_after_it(fake, executor):
    fake.script.hold()
    executor.submit(spec("running"))
    fake.hold_queue()
    executor.submit(spec("queued"))
    fake.down = True
    for jobs in (["running", "queued"], ["never"]):
        with pytest.raises(ExecutorError, match="503"):
            executor.poll(jobs)
    fake.restart()
    fake.recover()
    fake.release_queue()
    fake.script.release()

    assert ending(executor, "running").complete and ending(executor, "queued").complete


def test_a_crash_fails_the_builds_and_loses_the_queue_whose_ids_are_then_used_again(fake, executor):
    fake.hold_queue()
    executor.submit(spec("lost"))
    fake.restart(crash=True)
    executor.submit(spec("innocent"))
    executor.cancel("lost")
    assert ending(executor, "lost").error == "the job was stopped"
    assert [item.id for item in fake.queue] == [1]

    fake.script.hold()
    fake.release_queue()
    fake.hold_queue()
    executor.submit(spec("queued"))
    fake.restart(crash=True)
    report = ending(executor, "innocent")
    assert "FAILURE" in report.error and report.infrastructure
    assert "unknown" in [state(executor, "queued") for _ in range(5)]


def test_a_deleted_build_is_unknown_and_a_job_made_anew_is_followed(fake, executor):
    fake.script.hold()
    for job in ("a", "b"):
        executor.submit(spec(job))
    executor.poll(["a", "b"])
    fake.delete(fake.build_of("a"))
    assert executor.poll(["a", "b"]) == {"a": "unknown", "b": "running"}

    fake.delete(fake.build_of("b"))
    fake.jobs[fake.job].next_number = 1
    fake.script.release()
    executor.submit(spec("c"))
    assert ending(executor, "c").complete


@pytest.mark.parametrize("where", ["queue", "gap", "doubt", "waiting for an agent", "running"])
@pytest.mark.parametrize("replica", ["same", "other"])
def test_kill_works_in_every_state(fake, clock, tmp_path, where, replica):
    executor = fake.executor(tmp_path / "same", timings=REAL_TIMINGS)
    fake.script.hold()
    fake.gap_seconds = 0.3 if where == "gap" else 0
    if where == "queue":
        fake.hold_queue()
    if where == "waiting for an agent":
        fake.agents.clear()
    if where == "doubt":
        fake.fail("POST", "buildWithParameters", after=True)
        with pytest.raises(ExecutorError):
            executor.submit(spec("a"))
    else:
        executor.submit(spec("a"))
    if replica == "other":
        executor = fake.executor(tmp_path / "other", timings=REAL_TIMINGS)
    for _ in range(25):
        executor.cancel("a")
        state(executor, "a")
        clock.sleep(0.2)
    report = ending(executor, "a")

    assert (report.error, report.infrastructure) == ("the job was stopped", False)
    assert not fake.queue and not fake.running
    assert posts(fake).count("stop") == (where != "queue")


def test_a_build_that_will_not_stop_is_terminated_and_then_killed(fake, clock, tmp_path):
    executor = fake.executor(tmp_path, timings=REAL_TIMINGS)
    fake.script.hold()
    fake.script.deaf_to = {"stop", "term"}
    executor.submit(spec("a"))
    clock.sleep(1)
    fake.fail("POST", "/stop")
    while state(executor, "a") != "ended":
        executor.cancel("a")
        clock.sleep(5)

    assert fake.build_of("a").stops == ["stop", "stop", "term", "kill"]
    assert ending(executor, "a").error == "the job was stopped"


def test_many_kills_are_spread_over_time(fake, clock, tmp_path):
    jobs = [f"job-{number}" for number in range(120)]
    add_builds(fake, jobs)
    fake.script.deaf_to = {"stop"}
    executor = fake.executor(tmp_path, timings=REAL_TIMINGS)
    sent = []
    for _ in range(4):
        for job in jobs * 2:
            executor.cancel(job)
        sent.append(len(posts(fake)))
        clock.sleep(1)

    assert sent == [50, 100, 120, 120]


def test_the_log_follows_the_console_and_is_the_jobs_own_at_the_end(fake, executor, tmp_path):
    def fetched(executor):
        executor.fetch_log("a")
        return (executor.output("a") / "job.log").read_bytes()

    fake.script.hold()
    executor.submit(spec("a"))
    build = fake.build_of("a")
    build.console = b"caf\xc3"
    fetched(executor)
    build.console += b"\xa9\n"
    fake.fail("GET", "progressiveText")
    with pytest.raises(ExecutorError):
        fetched(executor)
    assert fetched(executor) == fetched(fake.executor(tmp_path / "home")) == "café\n".encode()
    build.console = b"new"
    assert fetched(executor) == b"new"

    fake.script.release()
    ending(executor, "a")
    assert fetched(executor) == build.artifacts["job.log"]
