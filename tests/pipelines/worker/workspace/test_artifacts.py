import pytest

from tests.pipelines.worker.job_harness import write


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
def test_a_build_without_sound_artifacts_has_not_passed(harness, pattern, error):
    write(harness.notes, {"private": "private"})
    links = 'ln -s "$NOTES/private" link; ln -s "$NOTES" folder; mkdir tree; ln -s "$NOTES/private" tree/link'
    job = harness.run(run=links, artifacts=(pattern,))

    assert error in job.report.error
    assert job.entries["CPU-Build"].outcome == "error"
    assert not (job.folder / "artifacts").exists()


def test_an_artifact_is_never_written_through_a_link_of_the_commit(harness):
    build = harness.run(
        run="mkdir dist; echo new | tee file dist/file", artifacts=("file", "dist")
    ).report.job
    write(harness.notes, {"file": "old"})
    (harness.repository / "file").symlink_to(harness.notes / "file")
    harness.commit({})
    assert harness.run(run="grep new file", needs=(build,)).entries["CPU-Build"].outcome == "passed"

    (harness.repository / "dist").symlink_to(harness.notes)
    harness.commit({})
    assert "leads outside the checkout" in harness.run(run="true", needs=(build,)).report.error
    assert (harness.notes / "file").read_text() == "old"


def test_artifacts_that_are_gone_are_the_machines_error(harness):
    report = harness.run(run="true", needs=("absent",)).report

    assert (report.error, report.infrastructure) == ("the artifacts of job absent are gone", True)


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("cd more; seq 10000 | xargs touch", "more than 10,000 files"),
        ("""python -c 'open("more/sparse", "w").truncate(10 * 2**30)'""", "larger than 10 GiB"),
    ],
)
def test_artifacts_past_the_jobs_limits_are_not_copied(harness, command, limit):
    job = harness.run(run=f"mkdir more; echo 1 > first; {command}", artifacts=("first", "more"))

    assert job.report.error == f"with 'more', the job's artifacts are {limit}"
    assert not (job.folder / "artifacts/more").exists()
