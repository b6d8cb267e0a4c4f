"""Where stagebot keeps its state, for the commands that start without reading the settings."""

import os
from pathlib import Path

WAIVER_SNAPSHOTS = "waivers"


def default_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "stagebot"


def home() -> Path:
    return Path(os.environ.get("STAGEBOT_HOME") or default_home()).expanduser()
