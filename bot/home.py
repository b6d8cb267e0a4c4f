"""Where stagebot keeps its state, for the commands that start without reading the settings."""

import os
import re
from pathlib import Path

WAIVER_SNAPSHOTS = "waivers"


def setting_text(value: str) -> str:
    """Drop the blanks, line ends and quotes that a file of variables leaves around a value."""
    text = value.strip()
    quoted = re.fullmatch(r"\"([^\"]*)\"|'([^']*)'", text)
    return text[1:-1].strip() if quoted else text


def default_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "stagebot"


def home() -> Path:
    return Path(setting_text(os.environ.get("STAGEBOT_HOME", "")) or default_home()).expanduser()


def home_problem(folder: Path) -> str | None:
    """Say in one line why a home that was in use can no longer be used; None if it can."""
    if not os.path.isdir(folder):  # noqa: PTH112, since Path raises where it may not look
        return f"STAGEBOT_HOME ({folder}) is gone. Put it back, or start stagebot again to begin a new one."
    if not os.access(folder, os.W_OK | os.X_OK):
        return f"STAGEBOT_HOME ({folder}) is read-only for this user. Make it writable, or name another."
    return None
