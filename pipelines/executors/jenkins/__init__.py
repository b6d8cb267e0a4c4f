"""Runs each job as one build of a Jenkins Pipeline."""

from pipelines.executors.jenkins.executor import JenkinsExecutor
from pipelines.executors.jenkins.timings import Timings

__all__ = ["JenkinsExecutor", "Timings"]
