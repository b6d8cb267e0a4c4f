"""Runs the agent's steps of a build without Groovy."""

import base64
import io
import os
import subprocess
import sys
import tarfile

from pipelines.executors.jenkins.job_definition import PARTS


class AgentSteps:
    """Unpacks a build's parameters, as the Jenkinsfile does."""

    def __init__(self, build, tmp_path):
        self.root = tmp_path / "agent/build-1"
        data = base64.b64decode("".join(build.parameters[name] for name in PARTS))
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            archive.extractall(self.root / "bundle", filter="data")

    def run(self, *steps, password=""):
        login = {"STAGEBOT_GIT_USER": "x-access-token", "STAGEBOT_GIT_PASSWORD": password}
        for step in steps:
            subprocess.run(
                [sys.executable, "-I", "-S", self.root / "bundle", step], env=os.environ | login, check=True
            )
