"""Logs, JUnit reports and artifacts, which a pull request's code has written."""

import os
import random
import tracemalloc
from datetime import timedelta
from xml.etree import ElementTree

import pytest

from bot.redaction import displayable_copy
from bot.web.common import job_files
from bot.web.common.job_files import JobFile
from bot.web.common.job_logs import PART_BYTES
from pipelines.executors.base import ExecutorError
from pipelines.worker.protocol.spec_and_report import TestReport
from pipelines.worker.redaction import Redactor
from tests.bot.web.pages.fixtures import connect
from tests.bot.web.pages.scene import FAILED, LOG, MARKUP, RUNNING, SECRET
from tests.fakes.executor import FakeExecutor

STARS = "*" * len(SECRET)


class JobFolders:
    """The scene's database with job folders of the test's own."""

    def __init__(self, scene):
        self.scene, self.now = scene, scene.now
        self.client = connect(scene.app(executor=self, clock=lambda: self.now))

    def reset(self, root):
        self.output = FakeExecutor(root).output
        self.fetch_log = lambda job: None
        self.now += timedelta(minutes=1)

    def job(self, pipeline=FAILED, stage="CPU-Build"):
        folder = self.output(self.scene.job(pipeline, stage))
        (folder / "artifacts" / "dist").mkdir(parents=True)
        return self.scene.job_path(pipeline, stage), folder

    def part(self, path, **params):
        return self.client.get(f"/api/v1{path}/log", params=params).json()


@pytest.fixture(scope="module")
def shared_folders(scene):
    return JobFolders(scene)


@pytest.fixture
def folders(shared_folders, tmp_path):
    shared_folders.reset(tmp_path / "jobs")
    return shared_folders


def test_a_log_is_plain_text_and_the_other_files_are_downloads(client, scene):
    path = scene.job_path(FAILED, "CPU-Build")
    log, junit, wheel = (client.get(f"{path}/{n}") for n in ("log.txt", "junit.xml", "artifacts/dist/x.whl"))
    assert (log.headers["content-type"], log.text) == (
        "text/plain; charset=utf-8",
        LOG.replace(SECRET, STARS),
    )
    for answer, name in ((junit, "CPU-Build.xml"), (wheel, "x.whl")):
        assert answer.headers["content-type"] == "application/octet-stream"
        assert answer.headers["content-disposition"] == f"attachment; filename*=UTF-8''{name}"
    assert all("sandbox" in answer.headers["content-security-policy"] for answer in (log, junit, wheel))
    failure = ElementTree.fromstring(junit.content).find(".//failure")
    assert set(failure.text + failure.get("message")) == {"*"}


def test_a_part_of_a_log_has_no_colours_and_no_secret(api, scene):
    text = api(f"{scene.job_path(FAILED, 'CPU-Build')}/log")["text"]
    assert text == f"collected 4 items\nFAILED {MARKUP}\ntoken={STARS}\ncaf\u00e9\n"


@pytest.mark.parametrize(("prefix", "hidden"), [(b"text ", True), (b"PK\0 ", False)])
def test_a_text_artifact_is_masked_and_a_binary_one_is_left_whole(folders, prefix, hidden):
    path, folder = folders.job()
    (folder / "artifacts/dist/x.whl").write_bytes(prefix + SECRET.encode())
    expected = prefix + (STARS if hidden else SECRET).encode()
    assert folders.client.get(f"{path}/artifacts/dist/x.whl").content == expected


@pytest.mark.parametrize(
    "name", ["dist/other.whl", "%2e%2e/spec.json", "dist/%2e%2e%2f%2e%2e%2fspec.json", "dist"]
)
def test_only_reported_artifacts_are_served(folders, name):
    path, folder = folders.job()
    for planted in ("artifacts/dist/other.whl", "spec.json"):
        (folder / planted).write_text("private")
    assert folders.client.get(f"{path}/artifacts/{name}").status_code == 404


@pytest.mark.parametrize("name", ["../private", "a/../../private", "/private", "", "a//b"])
def test_a_reported_name_cannot_leave_the_folder(tmp_path, name):
    (tmp_path / "job" / "a").mkdir(parents=True)
    (tmp_path / "private").write_text("private")
    with pytest.raises(FileNotFoundError):
        JobFile(tmp_path / "job", name, Redactor([]))


@pytest.mark.parametrize(
    ("linked", "address"),
    [
        ("job.log", "log.txt"),
        ("junit.xml", "junit.xml"),
        ("artifacts/dist/x.whl", "artifacts/dist/x.whl"),
        ("artifacts/dist", "artifacts/dist/x.whl"),
        ("artifacts", "artifacts/dist/x.whl"),
        ("", "log.txt"),
    ],
)
def test_no_link_is_followed(folders, tmp_path, linked, address):
    path, folder = folders.job()
    for name in ("job.log", "junit.xml", "artifacts/dist/x.whl"):
        (folder / name).write_text("private")
    assert folders.client.get(f"{path}/{address}").text == "private"
    (folder / linked).rename(tmp_path / "outside")
    (folder / linked).symlink_to(tmp_path / "outside")
    assert folders.client.get(f"{path}/{address}").status_code == 404


def test_a_log_that_is_gone_or_a_pipe_is_said_to_be_missing(folders):
    path, folder = folders.job()
    assert "This job has no log" in folders.client.get(path).text
    os.mkfifo(folder / "job.log")
    assert folders.client.get(f"{path}/log.txt").status_code == 404
    assert folders.part(path)["size"] == 0


def test_no_cut_of_a_file_shows_part_of_a_secret(tmp_path, monkeypatch):
    key = "-----BEGIN KEY-----\r\nMIIEvQIBADANBg\r\n-----END KEY-----"
    redactor = Redactor([SECRET, key, "0123456789overlap", "short", ""])
    hidden = [SECRET, "MIIEvQIBADANBg", f"{SECRET}overlap"]
    rng = random.Random(6)
    for _ in range(100):
        words = rng.choices([*hidden, "short", "\n", "jenkins ", "..."], k=12)
        (tmp_path / "log").write_text("".join(words))
        expected = "".join("*" * len(word) if word in hidden else word for word in words).encode()
        start, end = sorted(rng.choices(range(len(expected) + 1), k=2))
        monkeypatch.setattr(job_files, "CHUNK_BYTES", rng.randint(1, 40))
        file = JobFile(tmp_path, "log", redactor)
        assert file.read(start, end) == expected[start:end]
        assert b"".join(file.chunks()) == expected


def test_a_growing_log_gives_each_character_once_and_never_half_a_secret(folders):
    path, folder = folders.job(RUNNING, "H100-PyTorch-1")
    written = f"\u20ac {SECRET} jenk \u00e9\n".encode()
    text, end = "", 0
    for length in range(len(written) + 1):
        (folder / "job.log").write_bytes(written[:length])
        part = folders.part(path, start=end)
        text, end = text + part["text"], part["end"]
        assert part["live"]
    assert text == f"\u20ac {STARS} jenk \u00e9\n"


@pytest.mark.parametrize("token", ["ghs_" + "a1" * 18, "github_pat_" + "B2" * 11 + "_" + "c3" * 30])
def test_text_shaped_like_a_token_is_hidden_however_it_is_cut(tmp_path, monkeypatch, token):
    name = "test_weighs_each_shard_by_its_stored_duration"
    written = f"{name}[{token}] \x1b[31m{token}\n".encode()
    expected = written.replace(token.encode(), b"*" * len(token))
    monkeypatch.setattr(job_files, "CHUNK_BYTES", 7)
    for length in range(len(written) + 1):
        (tmp_path / "log").write_bytes(written[:length])
        shown = b"".join(JobFile(tmp_path, "log", Redactor([]), growing=True).chunks())
        assert expected.startswith(shown)

    assert shown == expected
    assert (
        displayable_copy(Redactor([]), [TestReport(id=f"{name}[{token}]", outcome="passed")])[0].id
        == f"{name}[***]"
    )


def test_a_long_log_comes_in_bounded_parts_and_opens_at_its_last_lines(folders):
    path, folder = folders.job()
    whole = "".join(f"line \u20ac {number}\n" for number in range(25_000))
    (folder / "job.log").write_text(whole, encoding="utf-8")
    tail = folders.part(path)
    assert tail["text"].startswith("line ") and whole.endswith(tail["text"])
    assert PART_BYTES - 20 < tail["end"] - tail["start"] <= PART_BYTES

    parts = [folders.part(path, start=0)]
    while parts[-1]["end"] < parts[-1]["size"]:
        parts.append(folders.part(path, start=parts[-1]["end"]))
    assert (len(parts), "".join(part["text"] for part in parts)) == (3, whole)
    assert folders.part(path, start=10**30)["text"] == ""


def test_a_whole_log_is_never_held_in_memory(tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.truncate(64 * 2**20)
    tracemalloc.start()
    try:
        size = sum(map(len, JobFile(tmp_path, "log", Redactor([SECRET])).chunks()))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (size, peak < 8 * 2**20) == (64 * 2**20, True)


def test_many_readers_of_a_running_job_cost_the_executor_one_request(folders):
    path, folder = folders.job(RUNNING, "H100-PyTorch-1")
    fetches = []

    def fetch(job):
        fetches.append(job)
        (folder / "job.log").write_text(f"fetch {len(fetches)}\n")

    folders.fetch_log = fetch
    assert [folders.part(path)["text"] for _ in range(3)] == ["fetch 1\n"] * 3
    folders.now += timedelta(seconds=2)
    folders.part(folders.job()[0])
    assert (folders.part(path)["text"], fetches) == ("fetch 2\n", [folder.name] * 2)


def test_what_there_is_of_a_log_is_shown_while_the_executor_is_down(folders):
    def fail(job):
        raise ExecutorError("it is down")

    path, folder = folders.job(RUNNING, "H100-PyTorch-1")
    (folder / "job.log").write_text("so far\n")
    folders.fetch_log = fail
    assert folders.part(path)["text"] == "so far\n"
