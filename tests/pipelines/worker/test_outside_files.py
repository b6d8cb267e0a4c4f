import math

import pytest

from pipelines.worker.observing.in_process.paths import state_of
from pipelines.worker.observing.outside_files import OutsideFiles
from pipelines.worker.protocol.spec_and_report import JobSpec


def counts(path):
    place = {"local_repository": "", "clone_url": "", "commit": "c"}
    spec = JobSpec(id="job", stage="", platform="cpu", watch_outside=True, **place)
    return OutsideFiles(spec, (), started=math.inf, search_path="").counts(str(path), state_of(str(path)))


@pytest.mark.parametrize(("target", "expected"), [("/proc/self/mounts", False), (__file__, True)])
def test_a_link_counts_unless_it_leads_to_the_kernels_files(tmp_path, target, expected):
    (tmp_path / "link").symlink_to(target)
    assert counts(tmp_path / "link") == expected


def test_a_disk_that_the_desktop_mounted_counts():
    assert counts("/run/media/disk/weights")
