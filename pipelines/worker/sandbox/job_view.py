"""What a confined job may see and write, apart from the system's own files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

# The folders of a confined job's workspace. Each is mounted by itself, so the job cannot replace any.
WORK, TMP, HOME = "work", "tmp", "home"


@dataclass(frozen=True, kw_only=True)
class JobView:
    variables: Mapping[str, str]
    # stagebot's home, and then its secret files elsewhere.
    hidden: tuple[Path, ...]
    mounts: tuple[Path, ...] = ()
    interpreters: tuple[Path, ...] = ()
    # The job's own inputs and outputs, at the same paths inside.
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    # Holds WORK, TMP and HOME. None for a probe, which keeps nothing.
    workspace: Path | None = None
    has_gpus: bool = False

    @property
    def user_home(self) -> Path:
        """Where the job has an empty home. The usual path lets a mount such as `~/.cache/x` be found."""
        home = Path(self.variables.get("HOME", "/")).resolve()
        # System accounts have homes such as / and /usr/sbin.
        is_usable = home.is_dir() and home.parts[1:2] not in ((), ("usr",), ("etc",))
        return home if is_usable else Path("/home/stagebot")

    def private_folders(self) -> dict[Path, Path]:
        """Map the paths that the job can write to, to where they are outside."""
        own = {path: path for path in self.writable}
        if self.workspace is None:
            return own
        work, tmp, home = (self.workspace / name for name in (WORK, TMP, HOME))
        # TMP and HOME appear in WORK too, so that they count towards the workspace's size limit.
        own |= {work: work, work / TMP: tmp, work / HOME: home}
        return own | {self.user_home: home, Path("/tmp"): tmp, Path("/var/tmp"): tmp}


def mount_problem(mount: Path, hidden: tuple[Path, ...], *, can_mask: bool) -> str | None:
    """Return why a job cannot have this mount. Only with `can_mask` may it have hidden files below it."""
    path = mount.resolve()
    if path in (Path("/"), Path("/tmp"), Path("/var/tmp")):
        return f"`mounts` cannot have {mount}, since a job has its own; name a folder in it"
    if any(path.is_relative_to(secret) for secret in hidden):
        return f"`mounts` cannot have {mount}, which is stagebot's own"
    if not can_mask and any(secret.is_relative_to(path) for secret in hidden):
        return f"with an `image`, `mounts` cannot have {mount}, which holds stagebot's own files"
    return None
