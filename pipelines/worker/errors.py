"""The errors that end a job early."""


class JobError(Exception):
    """The job cannot do its work, and the commit or its stage table is the cause."""


class InfrastructureError(JobError):
    """The machine is the cause, so another attempt may work."""


class JobTimeoutError(JobError):
    """The job has used up its own time limit."""


class StoppedError(JobError):
    """The job was told to stop."""


class WorkspaceTooLargeError(JobError):
    """The job's workspace has grown past its size limit."""
