"""The Jenkins executor's intervals and time-outs."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Timings:
    """All in seconds."""

    # Between two polls of the queue and the builds, and before a failed request is repeated.
    poll_interval: float = 1
    # A job that has left the queue is briefly in neither list, so it counts as missing only after this.
    settle: float = 0.5
    # How long a trigger that timed out may still take effect.
    trigger_timeout: float = 60
    # Between two requests to stop the same build.
    stop: float = 45
    # How long `poll` waits for the downloads that it starts. They continue in the background.
    download_wait: float = 0.05
    # How long a build's downloads may keep failing before its job ends in an error.
    download_timeout: float = 600
