"""Builds the Apptainer command that runs a program in a platform's `image`, with a job's view."""

import os
import re
import shutil
from pathlib import Path

from ..errors import InfrastructureError
from .job_view import HOME, JobView
from .system_files import sockets

NO_APPTAINER = "the platform names an `image`, and there is no apptainer on the PATH"

_REGISTRY_IMAGE = re.compile(r"((docker|oras|library)://)?[A-Za-z0-9](?!.*://)[\w.:/@-]{0,499}", re.ASCII)
# A site's apptainer.conf often mounts all homes, and munge's socket.
_ISOLATION = (
    *("--contain", "--pid", "--ipc", "--no-privs", "--no-eval"),
    *("--no-mount", "bind-paths,hostfs,cwd,tmp"),
)
_NETWORK_FILES = ("/etc/hosts", "/etc/localtime")
_APPTAINERS_OWN = re.compile(r"PATH|HOME|(APPTAINER|SINGULARITY)_.*")
_ADDS_MOUNTS = re.compile(r"(APPTAINER|SINGULARITY)_(BIND|BINDPATH|MOUNT|OVERLAY.*|HOME|WORKDIR|WRITABLE)")
# These must win over the image's own variables.
_JOBS_OWN = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")


def image_problem(image: str, hidden: tuple[Path, ...]) -> str | None:
    """Return why Apptainer may not run this image. A pull request can choose it."""
    if image.startswith("/"):
        path = Path(image).resolve()
        secrets = (secret for secret in hidden if secret.is_relative_to(path) or path.is_relative_to(secret))
        return f"the image {image} overlaps with stagebot's own files" if any(secrets) else None
    if _REGISTRY_IMAGE.fullmatch(image) and ("://" in image or not image.endswith(".sif")):
        return None
    return f"the image {image[:80]!r} is neither an absolute path nor a registry's name"


def image_command(view: JobView, image: str) -> tuple[list[str], dict[str, str]]:
    """Return the words to put before a command, and the variables to start them with."""
    program = shutil.which("apptainer", path=view.variables.get("PATH"))
    if program is None:
        raise InfrastructureError(NO_APPTAINER)
    assert view.workspace is not None
    writable = view.private_folders()
    del writable[view.user_home]
    shared = (*view.mounts, *view.readable, *map(Path, _NETWORK_FILES))
    folders = {path: (path, ",ro") for path in shared if path.exists()}
    for mount in view.mounts:
        real = mount.resolve()
        found = (mount / path.relative_to(real) for path in sockets() if path.is_relative_to(real))
        folders |= dict.fromkeys(found, (Path(os.devnull), ",ro"))
    folders |= {inside: (outside, "") for inside, outside in writable.items()}
    words = [program, "--silent", "exec", *_ISOLATION, "--pwd", "/"]
    words += ["--home", f"{view.workspace / HOME}:{view.user_home}"]
    if view.has_gpus:
        words.append("--nv")
        folders |= {device: (device, "") for device in Path("/dev").glob("infiniband")}
    # Sorting puts each folder before what is in it.
    for inside, (outside, mode) in sorted(folders.items()):
        words += ["--mount", f"type=bind,{_field('source', outside)},{_field('destination', inside)}{mode}"]
    words.append(image if image.startswith("/") or "://" in image else f"docker://{image}")
    return words, _variables(view)


def _variables(view: JobView) -> dict[str, str]:
    def is_passed(name: str, value: str) -> bool:
        if _APPTAINERS_OWN.fullmatch(name):
            return not _ADDS_MOUNTS.fullmatch(name)
        # A path of this machine, as in PYTHONPATH, means nothing in the image unless it is mounted.
        return not value.startswith("/") or any(Path(value).is_relative_to(mount) for mount in view.mounts)

    variables = {name: value for name, value in view.variables.items() if is_passed(name, value)}
    return variables | {f"APPTAINERENV_{name}": variables[name] for name in _JOBS_OWN if name in variables}


def _field(name: str, path: Path) -> str:
    """Quote a field of `--mount`, which is a row of CSV."""
    return '"' + f"{name}={path}".replace('"', '""') + '"'
