import itertools
import os

import pytest

from pipelines.planning.report_validation import validate_report
from pipelines.worker.errors import WorkspaceTooLargeError
from pipelines.worker.workspace import size_limit
from pipelines.worker.workspace.size_limit import SizeLimit


def test_a_job_that_outgrows_its_workspace_at_the_last_moment_proves_nothing(harness):
    spec = harness.spec(run="head -c 3000000 /dev/urandom > large", workspace_gb=0.002)
    assert harness.executor.submit(spec)

    report = validate_report(spec, harness.finish(spec.id).report, stopped=False)

    assert "grew past its limit" in report.error
    assert report.entries == ()


def test_only_what_takes_space_in_the_folder_counts(tmp_path):
    folder = tmp_path / "workspace"
    (folder / "deep").mkdir(parents=True)
    (tmp_path / "outside").write_bytes(os.urandom(500_000))
    (folder / "to a file").symlink_to(tmp_path / "outside")
    (folder / "to a folder").symlink_to(tmp_path)
    (folder / "deep/file").write_bytes(os.urandom(200_000))
    (folder / "again").hardlink_to(folder / "deep/file")
    with (folder / "sparse").open("wb") as file:
        file.truncate(10**9)

    SizeLimit(folder, 0.0003).check()
    SizeLimit(folder, 0).check()
    with pytest.raises(WorkspaceTooLargeError):
        SizeLimit(folder, 0.0001).check()


def test_a_large_tree_is_measured_in_slices_that_add_up(tmp_path, monkeypatch):
    for number in range(100):
        (tmp_path / str(number)).write_bytes(os.urandom(8192))
    # Each reading of the clock takes a millisecond, so each file does.
    clock = itertools.count(step=0.001)
    monkeypatch.setattr(size_limit, "time", type("Clock", (), {"monotonic": clock.__next__}))
    cap, calls = SizeLimit(tmp_path, 0.0008), itertools.count()

    with pytest.raises(WorkspaceTooLargeError):
        while next(calls) < 5000:
            cap.check_some()

    assert next(calls) > 1500
