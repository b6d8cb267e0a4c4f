import base64
import io
import subprocess
import sys
import tarfile

from pipelines.executors.jenkins.bundle import Bundler
from pipelines.executors.jenkins.job_definition import PARTS
from tests.pipelines.executors.jenkins.conftest import spec


def test_the_agents_code_runs_with_only_the_standard_library(tmp_path):
    parameters = Bundler(tmp_path, credential=None, queue_seconds=1, service_url=None).parameters(
        spec("job"), label="", needs={}
    )
    data = base64.b64decode("".join(parameters.get(name, "") for name in PARTS))
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(tmp_path / "build-1/bundle", filter="data")

    subprocess.run([sys.executable, "-I", "-S", tmp_path / "build-1/bundle", "clean"], check=True)

    assert not (tmp_path / "build-1").exists()
