"""Runs jobs on a Slurm cluster."""

from pipelines.executors.slurm.executor import SlurmExecutor

__all__ = ["SlurmExecutor"]
