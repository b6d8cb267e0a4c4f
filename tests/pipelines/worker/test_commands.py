"""Jobs that run a command: their set-up, their failures and their artifacts."""

import pytest

from pipelines.worker.error_lines import telling_line
from pipelines.worker.workspace.log import JobLog
from tests.pipelines.worker.bench import write


def test_a_failed_command_is_one_failed_test_with_its_telling_line(bench):
    job = bench.run(
        run="echo building; python -c 'import absent' | cat; echo unreached", artifacts=("dist/*",)
    )

    test = job.tests["CPU-Build"]
    assert (test.outcome, test.cause) == ("failed", "unknown")
    assert test.message == "ModuleNotFoundError: No module named 'absent'"
    assert test.details.startswith("building")
    assert "unreached" not in test.details
    assert (job.report.complete, job.report.error) == (True, None)


def test_a_failed_set_up_is_the_commits_error_and_nothing_runs(bench):
    report = bench.run(run="true", setup="echo 'error: no compiler' >&2; exit 4").report

    assert report.error == "the set-up exited with status 4: error: no compiler"
    assert (report.infrastructure, report.entries) == (False, ())


def test_a_server_that_the_set_up_starts_outlives_each_pytest_process(bench):
    source = """
        import os
        def test_crash(): os._exit(1)
        def test_server(): os.kill(int(open("server").read()), 0)
    """
    bench.commit({"tests/test_a.py": source})
    job = bench.run("test_a.py", setup="sleep 600 & echo $! > server")

    assert job.tests["test_a.py::test_server"].outcome == "passed"


@pytest.mark.parametrize(
    ("pattern", "error"),
    [
        ("dist/*.whl", "matches no file"),
        ("../*", "must name files inside the checkout"),
        ("/*", "must name files inside the checkout"),
        ("link", "leads outside the checkout"),
        ("folder/*", "leads outside the checkout"),
        ("tree", "leads outside the checkout"),
    ],
)
def test_a_build_without_sound_artifacts_has_not_passed(bench, pattern, error):
    write(bench.notes, {"private": "private"})
    links = 'ln -s "$NOTES/private" link; ln -s "$NOTES" folder; mkdir tree; ln -s "$NOTES/private" tree/link'
    job = bench.run(run=links, artifacts=(pattern,))

    assert error in job.report.error
    assert job.entries["CPU-Build"].outcome == "error"
    assert not (job.folder / "artifacts").exists()


def test_an_artifact_is_never_written_through_a_link_of_the_commit(bench):
    build = bench.run(run="mkdir dist; echo new | tee file dist/file", artifacts=("file", "dist")).report.job
    write(bench.notes, {"file": "old"})
    (bench.repository / "file").symlink_to(bench.notes / "file")
    bench.commit({})
    assert bench.run(run="grep new file", needs=(build,)).entries["CPU-Build"].outcome == "passed"

    (bench.repository / "dist").symlink_to(bench.notes)
    bench.commit({})
    assert "leads outside the checkout" in bench.run(run="true", needs=(build,)).report.error
    assert (bench.notes / "file").read_text() == "old"


def test_artifacts_that_are_gone_are_the_machines_error(bench):
    report = bench.run(run="true", needs=("absent",)).report

    assert (report.error, report.infrastructure) == ("the artifacts of job absent are gone", True)


@pytest.mark.parametrize(
    ("output", "line"),
    [
        ("Traceback:\n  raise X\nKeyError: 1\n\nValueError: two\nERROR Backend exited", "ValueError: two"),
        ("OSError: full\nsubprocess.CalledProcessError: status 1", "OSError: full"),
        ("cc -c a.c\na.c:3: error: no type\na.c:9: error: again\nmake: *** Error 1", "a.c:3: error: no type"),
        ("copying errors.py\nbash: line 1: nvcc: command not found", "bash: line 1: nvcc: command not found"),
        ("\x1b[91mERROR\x1b[0m no wheel\r\nbye\r\n", "ERROR no wheel"),
        ("one\ntwo\n\n", "two"),
        ("", ""),
    ],
)
def test_the_telling_line(output, line):
    assert telling_line(output) == line


@pytest.mark.parametrize(
    ("size", "kept"),
    [(3, "abc"), (7, "abcdefg"), (10, "abcd\n[stagebot] 3 bytes are left out here\nhij")],
)
@pytest.mark.parametrize("chunk", [1, 3, 10])
def test_a_log_past_its_cap_keeps_its_beginning_and_end(tmp_path, size, kept, chunk):
    log, text = JobLog(tmp_path / "log", head_bytes=4, tail_bytes=3), b"abcdefghij"[:size]
    for start in range(0, size, chunk):
        log.write(text[start : start + chunk])
    log.close()

    assert (tmp_path / "log").read_text() == kept


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("cd more; seq 10000 | xargs touch", "more than 10,000 files"),
        ("""python -c 'open("more/sparse", "w").truncate(10 * 2**30)'""", "larger than 10 GiB"),
    ],
)
def test_artifacts_past_the_jobs_limits_are_not_copied(bench, command, limit):
    job = bench.run(run=f"mkdir more; echo 1 > first; {command}", artifacts=("first", "more"))

    assert job.report.error == f"with 'more', the job's artifacts are {limit}"
    assert not (job.folder / "artifacts/more").exists()
