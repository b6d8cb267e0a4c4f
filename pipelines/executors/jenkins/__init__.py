"""Runs each job as one build of a Jenkins Pipeline."""

from pipelines.executors.jenkins.executor import JenkinsExecutor
from pipelines.executors.jenkins.pace import Pace

__all__ = ["JenkinsExecutor", "Pace"]
