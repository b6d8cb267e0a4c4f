"""How often Jenkins is asked, and how long it is given."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Pace:
    """All in seconds."""

    # Between two looks at the queue and the builds, and before a failed request is repeated.
    look: float = 1
    # A build that has left the queue is briefly in neither place, so absence counts only after this long.
    settle: float = 0.5
    # A trigger that timed out may still be on its way.
    late_trigger: float = 60
    # Between the ever harder ways to stop a build.
    stop: float = 45
    # How long `poll` waits for the downloads that it has started, which then go on without it.
    download_wait: float = 0.05
    # How long a build's files may fail to download before its job is given up.
    download_patience: float = 600
