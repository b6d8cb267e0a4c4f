"""Runs jobs as processes of this machine."""

from pipelines.executors.local.executor import LocalExecutor

__all__ = ["LocalExecutor"]
