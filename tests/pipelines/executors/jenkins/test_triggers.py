"""One build for each job, whatever becomes of the answers."""

import random

import pytest

from pipelines.catalog.model import Platform, Stage
from pipelines.executors.base import ExecutorError
from pipelines.executors.jenkins import JenkinsExecutor, Timings
from pipelines.executors.jenkins.labels import label_problem
from pipelines.worker.protocol.codec import read_report
from pipelines.worker.protocol.spec_and_report import EntrySpec
from tests.fakes.jenkins.model import Agent, matches
from tests.pipelines.executors.jenkins.conftest import COMMIT, ending, spec, state

REAL_TIMINGS = Timings(download_wait=60)


def test_a_job_is_queued_runs_and_ends_with_its_report(fake, executor):
    fake.hold_queue()
    fake.script.hold()
    assert executor.submit(spec("a"))
    assert state(executor, "a") == "queued"
    fake.release_queue()
    assert state(executor, "a") == "running"
    fake.script.release()
    report = ending(executor, "a")

    assert (report.complete, report.commit, report.machine.node) == (True, COMMIT, "node-1")
    assert [entry.entry for entry in report.entries] == ["test_a.py::test_a[None-True]"]


def test_construction_and_hosting_send_no_request(fake, executor):
    def obstacle(nodes=1, **platform):
        return executor.support(Stage(name="S", platform=Platform(name="p", **platform), gpus=1, nodes=nodes))

    assert obstacle(label="gpu && !(old || slow)").obstacle is None
    assert "no `label`" in obstacle(sm=90).obstacle
    # On a CPU platform the stage's GPUs are only processes, so any agent will do.
    assert obstacle().obstacle is None
    assert "2 nodes" in obstacle(label="gpu", nodes=2).obstacle
    assert "matching brackets" in obstacle(label="gpu) || (built-in").obstacle
    for image in ("--privileged", "docker://--privileged", "/images/torch.sif", "oras://host/torch"):
        assert "not the name of an image" in obstacle(label="gpu", image=image).obstacle
    assert obstacle(label="gpu", image="a:1").environment != obstacle(label="gpu", image="a:2").environment
    assert not fake.requests


def test_no_label_that_is_accepted_widens_the_installed_agents():
    generator, agent = random.Random(1), Agent("outside", {"a"})
    words = ["a", "b-1", "(", ")", "!", "&&", "||", " ", "->", '"', "\n", "|"]
    weights = [8, 2, 4, 4, 2, 3, 4, 1, 1, 1, 1, 1]
    labels = {"".join(generator.choices(words, weights, k=generator.randint(1, 8))) for _ in range(20_000)}
    accepted = [label for label in labels if label_problem(label) is None]

    assert len(accepted) > 100
    assert not any(matches(f"(fleet) && ({label})", agent, {}) for label in accepted)


@pytest.mark.parametrize(
    "wrong", [{"url": "jenkins"}, {"url": "http://a:b@127.0.0.1:1"}, {"token": " "}, {"job": "a/../b"}]
)
def test_a_wrong_address_or_login_is_refused_at_once(tmp_path, wrong):
    with pytest.raises(ValueError, match="Jenkins"):
        JenkinsExecutor(tmp_path, **{"url": "http://127.0.0.1:1", "user": "u", "token": "t"} | wrong)


def test_a_password_gets_a_crumb_and_a_new_one_after_a_restart(fake, tmp_path):
    executor = fake.executor(tmp_path, token=fake.password)
    assert executor.submit(spec("a"))
    fake.restart()
    assert executor.submit(spec("b"))

    assert [status for method, _, status in fake.requests if method == "POST"] == [201, 403, 201]


def test_a_crumb_issuer_that_was_missing_once_is_asked_again(fake, tmp_path):
    executor = fake.executor(tmp_path, token=fake.password)
    fake.fail("GET", "crumbIssuer", status=404)
    with pytest.raises(ExecutorError, match="403"):
        executor.submit(spec("a"))

    assert executor.submit(spec("a"))


def test_each_refusal_says_what_to_do_and_holds_no_secret(fake, executor, tmp_path):
    def refusal(executor):
        with pytest.raises(ExecutorError) as caught:
            executor.submit(spec("a"))
        return str(caught.value)

    job = fake.jobs[fake.job]
    wrong = refusal(fake.executor(tmp_path, token="mistyped"))
    assert "check the user and the token" in wrong and "mistyped" not in wrong
    assert "stagebot jenkins install" in refusal(fake.executor(tmp_path, job="other"))
    fake.refuse_scheduling = True
    assert "302" in refusal(executor)
    job.disabled = True
    assert "disabled" in refusal(executor)
    job.xml = job.xml.replace("<name>STAGEBOT_NEEDS", "<name>RENAMED")
    assert "other parameters" in refusal(executor)
    assert not fake.items


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("status", [None, 502])
@pytest.mark.parametrize("successor", [False, True])
def test_a_lost_answer_to_the_trigger_neither_doubles_nor_loses(
    fake, clock, tmp_path, after, status, successor
):
    executor = fake.executor(tmp_path / "one", timings=REAL_TIMINGS)
    fake.gap_seconds = 0.3
    fake.fail("POST", "buildWithParameters", status=status, after=after)
    with pytest.raises(ExecutorError):
        executor.submit(spec("a"))
    if successor:
        executor = fake.executor(tmp_path / "two", timings=REAL_TIMINGS)
    while not executor.submit(spec("a")):
        clock.sleep(0.1)
    clock.sleep(5)

    assert ending(executor, "a").complete
    assert len(fake.items) == len(fake.builds["a"]) == 1


def test_a_trigger_that_timed_out_is_given_time_to_arrive(fake, clock, tmp_path):
    executor = fake.executor(tmp_path, timings=REAL_TIMINGS)
    fake.fail("POST", "buildWithParameters", status=504)
    with pytest.raises(ExecutorError):
        executor.submit(spec("a"))
    began = clock.now
    while not executor.submit(spec("a")):
        assert state(executor, "a") == "queued"
        clock.sleep(5)

    assert clock.now - began >= REAL_TIMINGS.trigger_timeout


def test_a_flood_of_jobs_is_taken_in_bursts(fake, clock, tmp_path):
    executor = fake.executor(tmp_path, timings=REAL_TIMINGS)
    fake.hold_queue()
    assert [executor.submit(spec(f"job-{number}")) for number in range(41)] == [True] * 40 + [False]
    clock.sleep(0.25)

    assert executor.submit(spec("job-40"))


def test_two_triggers_at_once_are_coalesced_in_the_queue(fake, tmp_path):
    one, two = (fake.executor(tmp_path / name, timings=REAL_TIMINGS) for name in ("one", "two"))
    fake.hold_queue()
    one.poll(["other"])
    two.poll(["other"])
    assert two.submit(spec("a"))
    assert one.submit(spec("a"))
    one.cancel("a")

    assert [status for method, _, status in fake.requests if method == "POST"] == [201, 303, 204]
    assert not fake.queue


def test_a_second_build_of_a_running_job_is_stopped_and_the_first_counts(fake, executor):
    fake.script.hold()
    executor.submit(spec("a"))
    first = fake.build_of("a")
    fake.enqueue(first.job, first.parameters)
    assert state(executor, "a") == "running"
    fake.script.release()

    assert [build.stops for build in fake.builds["a"]] == [[], ["stop"]]
    assert ending(executor, "a").complete


def test_a_plan_of_thousands_of_entries_arrives_whole_in_parts_that_fit_the_environment(fake, executor):
    generator = random.Random(2)
    texts = [f"unit/test_{n % 70}.py::test_$HOME[{generator.randbytes(12).hex()}-é]" for n in range(8000)]
    entries = tuple(EntrySpec(text=text, targets=(text,)) for text in texts)
    fake.script.hold()
    executor.submit(spec("a", entries=entries, clone_url="http://bot:word@127.0.0.1:1/project.git"))
    build = fake.build_of("a")

    assert build.spec.entries == entries
    assert build.spec.clone_url == "http://127.0.0.1:1/project.git"
    assert build.parameters["STAGEBOT_PART_2"]
    assert max(map(len, build.parameters.values())) < 2**17


def test_a_plan_past_the_limit_ends_with_an_error_that_is_not_retried(fake, executor):
    assert executor.submit(spec("a", run=random.Random(3).randbytes(10**6).hex()))
    report = ending(executor, "a")

    assert "use more shards" in report.error and not report.infrastructure
    assert not fake.items


@pytest.mark.parametrize(
    ("avoid", "node"), [((), "gpu-1"), (("gpu-1",), "gpu 2"), (("gpu-1", "gpu 2"), "gpu-1")]
)
def test_a_node_is_avoided_where_there_is_another(fake, executor, avoid, node):
    fake.agents.clear()
    for name, label in (("cpu-1", "cpu"), ("gpu-1", "gpu"), ("gpu 2", "gpu")):
        fake.add_agent(name, label)
    executor.submit(spec("a", label="gpu", avoid_nodes=avoid))

    assert ending(executor, "a").machine.node == node


def test_an_excluded_agent_gets_no_job_even_if_it_is_the_last(fake, executor):
    fake.agents.clear()
    for name in ("gpu-1", "gpu-2"):
        fake.add_agent(name, "gpu")
    executor.submit(spec("a", label="gpu", excluded_nodes=("gpu-1",), avoid_nodes=("gpu-2",)))
    assert ending(executor, "a").machine.node == "gpu-2"

    executor.submit(spec("b", label="gpu", excluded_nodes=("gpu-1", "gpu-2")))
    assert fake.build_of("b").parameters["STAGEBOT_LABEL"] == '(gpu) && !"gpu-1" && !"gpu-2"'


def test_another_replica_finds_the_builds_that_a_job_needs(fake, executor, tmp_path):
    executor.submit(spec("build", artifacts=("dist/*.whl",)))
    for number in range(120):
        fake.enqueue(
            fake.jobs[fake.job], fake.build_of("build").parameters | {"STAGEBOT_JOB": f"later-{number}"}
        )
    fake.script.hold()
    fake.advance()
    for build in fake.running:
        build.finish("FAILURE")
    fake.script.release()
    other = fake.executor(tmp_path / "other")
    other.submit(spec("test", needs=("build",)))

    assert ending(other, "test").complete
    assert ending(other, "build").artifacts == ("dist/x.whl",)
    assert (other.output("build") / "artifacts/dist/x.whl").read_text() == COMMIT


@pytest.mark.parametrize("seed", [1, 2])
def test_no_build_is_doubled_or_lost_under_faults_restarts_and_takeovers(fake, clock, tmp_path, seed):
    generator = random.Random(seed)
    fake.fail_randomly(0.1, seed=seed)
    fake.gap_seconds = 0.3
    fake.script.build_seconds = lambda _: generator.uniform(0, 8)
    ready, submitted, reports = [f"job-{n}" for n in range(60)], [], {}
    killed = set(generator.sample(ready, 10))
    for tick in range(3000):
        if tick == 0 or generator.random() < 0.04:
            executor = fake.executor(tmp_path / str(tick), token=fake.password, timings=REAL_TIMINGS)
        if generator.random() < 0.02:
            fake.restart()
        clock.sleep(0.2)
        try:
            # One time in ten, the service dies before it has noted the submission.
            if ready and executor.submit(spec(ready[0])) and generator.random() < 0.9:
                submitted.append(ready.pop(0))
            for job in killed.intersection(submitted):
                executor.cancel(job)
            states = executor.poll(submitted)
        except ExecutorError:
            continue
        assert "unknown" not in states.values()
        for job in [job for job in submitted if states[job] == "ended"]:
            reports[job] = read_report(executor.output(job))
            submitted.remove(job)
        if not ready and not submitted:
            break

    assert len(reports) == len(fake.builds) == 60 and not fake.doubled
    assert {job for job, report in reports.items() if not report.complete} <= killed
    assert not any(report.infrastructure for report in reports.values())
    assert fake.faults_injected > 30
