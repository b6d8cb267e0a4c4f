"""The ways in which a job ends early."""


class JobError(Exception):
    """The job cannot do its work, and the commit or its stage table is the cause."""


class InfrastructureError(JobError):
    """The machine is the cause, so another attempt may work."""


class JobTimeoutError(JobError):
    """The job has used up its own time limit."""


class StoppedError(JobError):
    """The job was told to stop."""


class OutgrownError(JobError):
    """The job's workspace is larger than it may be."""
