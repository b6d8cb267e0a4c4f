"""What comes back from a build is not trusted, and one build's files hold up no other's."""

import dataclasses
import io
import json
import math
import random
import tarfile
import threading

import pytest

from pipelines.executors.jenkins import downloads
from pipelines.executors.jenkins.agent.archive import ArchiveError, unpack
from tests.fakes.jenkins import EAGER
from tests.pipelines.executors.jenkins.conftest import ending, spec, state
from tests.pipelines.worker.job_harness import wait_for


def tar(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for fields in members:
            member = tarfile.TarInfo()
            for name, value in fields.items():
                setattr(member, name, value)
            archive.addfile(member, io.BytesIO(bytes(member.size)))
    return buffer.getvalue()


@pytest.fixture
def build(fake, executor):
    executor.submit(spec("a", artifacts=("dist/tool",)))
    return fake.build_of("a")


def test_a_job_ends_only_with_all_its_files_and_none_is_fetched_twice(fake, executor, build):
    fake.fail("GET", "artifacts.tar", status=404)
    fake.fail("GET", "artifacts.tar", status=None)

    assert [state(executor, "a") for _ in range(3)] == ["running", "running", "ended"]
    assert (executor.output("a") / "artifacts/dist/tool").is_file()
    assert sum(path.endswith("report.json") for _, path, _ in fake.requests) == 1


def test_a_broken_download_blocks_no_other_and_is_given_up_in_the_end(fake, clock, executor, build):
    fake.fail("GET", "/1/artifact/", times=math.inf)
    executor.submit(spec("b"))
    for _ in range(10):
        assert executor.poll(["a", "b"]) == {"a": "running", "b": "ended"}
    clock.sleep(601)
    report = ending(executor, "a")

    assert "cannot be downloaded" in report.error and report.infrastructure


def test_a_download_that_hangs_blocks_no_other(fake, tmp_path, monkeypatch, build):
    released, answer = threading.Event(), fake._server.respond

    def respond(request):
        if "/1/artifact/" in request.path:
            released.wait(60)
        return answer(request)

    monkeypatch.setattr(fake._server, "respond", respond)
    executor = fake.executor(tmp_path, timings=dataclasses.replace(EAGER, download_wait=0.02))
    executor.submit(spec("b"))
    wait_for(lambda: executor.poll(["a", "b"]) == {"a": "running", "b": "ended"})
    released.set()
    wait_for(lambda: state(executor, "a") == "ended")


@pytest.mark.parametrize(
    "archive",
    [
        tar({"name": "../../../outside"}),
        tar({"name": "dist/tool"}, {"name": "dist/extra"}),
        tar({"name": "dist/tool"}, {"name": "dist/tool"}),
        tar({"name": "dist/tool", "type": tarfile.SYMTYPE, "linkname": "../../report.json"}),
        tar({"name": "dist/tool", "type": tarfile.FIFOTYPE}),
        tar({"name": "dist/tool", "pax_headers": {"comment": "x" * 2**21}}),
        tar({"name": "dist/tool", "size": 5000})[:2000],
        tar(),
        b"<html>",
        None,
    ],
    ids=["parent", "extra", "twice", "link", "pipe", "header", "cut", "empty", "page", "missing"],
)
def test_artifacts_must_be_exactly_the_plain_files_that_the_report_names(executor, build, tmp_path, archive):
    del build.artifacts["artifacts.tar"]
    build.artifacts |= {"artifacts.tar": archive} if archive else {}
    report = ending(executor, "a")

    assert report.error.startswith("the build's results cannot be used") and report.infrastructure
    assert (report.entries, report.artifacts) == ((), ())
    written = {path.name for path in (tmp_path / "home").rglob("*")}
    assert written == {"jobs", "a", ".ended", "job.log", "junit.xml", "report.json"}


def test_a_damaged_archive_is_unpacked_whole_or_refused(tmp_path):
    generator, refused = random.Random(4), 0
    sound = tar({"name": "a/b", "size": 600}, {"name": "é" * 80, "mode": 0o4777})
    for _ in range(200):
        damaged = bytearray(sound)
        damaged[generator.randrange(3500)] = generator.randrange(256)
        (tmp_path / "in.tar").write_bytes(damaged)
        try:
            unpack(tmp_path / "in.tar", ["a/b", "é" * 80], tmp_path / "out")
        except ArchiveError:
            refused += 1
            assert not (tmp_path / "out").exists()
        else:
            assert (tmp_path / "out/a/b").stat().st_size == 600
            assert (tmp_path / "out" / ("é" * 80)).stat().st_mode & 0o7777 == 0o755

    assert 0 < refused < 200


@pytest.mark.parametrize(
    "change", [{"job": "../b"}, {"commit": "d" * 40}, {"artifacts": ["../../x"]}, {"version": 99}]
)
def test_a_report_that_cannot_be_believed_is_replaced(executor, build, change):
    build.artifacts["report.json"] = json.dumps(json.loads(build.artifacts["report.json"]) | change).encode()
    report = ending(executor, "a")

    assert (report.job, report.complete, report.infrastructure, report.entries) == ("a", False, True, ())


@pytest.mark.parametrize("name", ["report.json", "artifacts.tar", "job.log", "junit.xml"])
def test_every_file_is_bounded(executor, build, monkeypatch, name):
    monkeypatch.setitem(downloads._LIMITS, name, 2**20)
    build.artifacts[name] = build.artifacts.get(name, b"") + b" " * 2**21
    report = ending(executor, "a")

    assert all(path.stat().st_size <= 2**20 for path in executor.output("a").rglob("*"))
    assert report.complete == (name in ("job.log", "junit.xml"))
    assert report.complete or f"{name} is larger than 1 MiB" in report.error
