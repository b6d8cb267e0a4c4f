"""A job's private folder: its checkout, the environment that its commands get, and its removal."""

import contextlib
import os
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from ..atomic_write import write_atomically
from ..errors import WorkspaceTooLargeError
from ..observing.in_process.paths import OBSERVATIONS
from ..protocol.spec_and_report import JobSpec
from .borrowed_files import borrowed_python, editable_roots, is_working_tree
from .processes import MARK_PREFIX, start_detached
from .size_limit import SizeLimit
from .virtual_environment import create_environment

START_SCRIPT = Path(__file__).parents[1] / "start.py"

_EXPIRY_FILE = "expires"
_SIZE_LIMIT_FILE = "gigabytes"
_EXPIRY_CHECK_SECONDS = 0.2


class Workspace:
    def __init__(self, folder: Path, spec: JobSpec):
        self.folder = folder.resolve()
        self.checkout = self.folder / "checkout"
        self.observations = self.folder / OBSERVATIONS
        repository = Path(spec.local_repository)
        self.working_tree = str(repository) if is_working_tree(repository) else None
        self.created_at = 0.0
        # Do not resolve links: a virtual environment's python links to one that lacks its packages.
        self._named = self.checkout / spec.python if spec.python else Path(sys.executable)
        # An image has its own software.
        self._borrowed = None if spec.image else borrowed_python(repository, spec.python)
        # `base_python` with the job's own environment on top, once that has been made.
        self._own: Path | None = None
        self._pythons = [self._named]
        self._spec = spec

    @property
    def base_python(self) -> Path:
        """The stage's interpreter before the set-up. If the set-up has yet to make it, the worker's."""
        if self._borrowed:
            return Path(self._borrowed)
        return self._named if not self._in_checkout and self._named.exists() else Path(sys.executable)

    @property
    def python(self) -> Path:
        """The interpreter for tests: the checkout's if it has one, else that of the job's environment."""
        return next(filter(Path.exists, self._pythons), self._pythons[0])

    @property
    def _in_checkout(self) -> bool:
        return self._named.is_relative_to(self.checkout)

    def create(self) -> None:
        # A sandbox has made the folder already, to mount it.
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / "bin").mkdir()
        self.created_at = (self.folder / "bin").stat().st_ctime

    def make_environment(self) -> None:
        """Give the job a new virtual environment, and choose what `python` means in its commands."""
        base, folder = self.base_python, self.folder / "env"
        remove(folder)
        variables, tree = self.environment(), self.working_tree
        self._own = create_environment(folder, base, variables=variables, tree=tree, checkout=self.checkout)
        own = self._own or base
        self._pythons = [own] if base == self._named else [self._named, *([own] if self._borrowed else [])]
        pythons = (shlex.quote(str(python)) for python in self._pythons)
        tries = "".join(f'[ -x {python} ] && exec {python} "$@"\n' for python in pythons)
        for name in ("python", "python3"):
            script = self.folder / "bin" / name
            script.write_text(f'#!/bin/sh\n{tries}exec {shlex.quote(str(own))} "$@"\n')
            script.chmod(0o755)

    def environment(self) -> dict[str, str]:
        """Return the environment for the job's commands, without the checkout on PYTHONPATH."""
        # Installers such as uv would write to the environment that was active when stagebot started.
        variables = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
        if self._own and self._pythons == [self._own]:
            variables["VIRTUAL_ENV"] = str(self._own.parents[1])
        variables |= self._spec.env
        path = [self.folder / "bin"]
        # Add only a virtual environment's bin folder. Putting /usr/bin first would shadow other tools.
        for python in filter(None, (*self._pythons, self._own, self.base_python)):
            if python.is_relative_to(self.checkout) or is_environment(python.parent.parent):
                path.append(python.parent)
        cache = Path(self._spec.compile_cache or self.folder / "compiled")
        return variables | {
            "PATH": os.pathsep.join([*map(str, dict.fromkeys(path)), variables.get("PATH", os.defpath)]),
            "PWD": str(self.checkout),
            "PYTHONUNBUFFERED": "1",
            "TRITON_CACHE_DIR": str(cache / "triton"),
            "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
            # These are rebuilt for each checkout's path anyway, and two jobs would overwrite each other's.
            "TORCH_EXTENSIONS_DIR": str(self.folder / "torch-extensions"),
        }

    def shell_environment(self) -> dict[str, str]:
        # Leave `src/` off the path if there is a set-up: it must not find its package already present.
        source = None if self._spec.setup else source_folder(self.checkout)
        # The job's own environment redirects editable installs by itself.
        tree = None if self.python == self._own else self.working_tree
        editable = editable_roots(Path(tree), self.python, self.checkout) if tree else []
        roots = [str(root) for root in dict.fromkeys((self.checkout, source, *editable)) if root]
        variables = self.environment()
        return variables | {"PYTHONPATH": python_path(roots, variables)}

    def keep(self, seconds: float) -> str:
        """Keep the workspace for `seconds`, and return the command that opens a shell in it."""
        variables = (f"{name}={value}" for name, value in _without_marks(self.shell_environment()).items())
        script = self.folder / "enter"
        # Skip bash's start-up files, which would put the user's own PATH before the job's.
        script.write_bytes(
            os.fsencode(
                f"cd {shlex.quote(str(self.checkout))} || exit\n"
                f'exec env -i {shlex.join(variables)} TERM="$TERM" bash --noprofile --norc "$@"\n'
            )
        )
        keep_for(self.folder, seconds, gigabytes=self._spec.workspace_gb, env=os.environ)
        return shlex.join(["sh", str(script)])


def is_environment(folder: Path) -> bool:
    """Return whether the folder is a virtual environment, or one of conda's."""
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").is_dir()


def source_folder(checkout: Path) -> Path | None:
    """Return `src/` if the checkout has one and it is not itself a package."""
    source = checkout / "src"
    return source if source.is_dir() and not (source / "__init__.py").exists() else None


def python_path(roots: list[str], variables: Mapping[str, str]) -> str:
    """Put `roots` before the PYTHONPATH in `variables`."""
    return os.pathsep.join(filter(None, [*roots, variables.get("PYTHONPATH")]))


def keep_for(folder: Path, seconds: float, *, gigabytes: float, env: Mapping[str, str]) -> None:
    """Have a folder removed after `seconds`, or once it takes more than `gigabytes`."""
    write_atomically(folder / _SIZE_LIMIT_FILE, str(gigabytes))
    write_atomically(folder / _EXPIRY_FILE, str(time.time() + seconds))
    start_expiry_timer(folder, _without_marks(env))


def seconds_left(folder: Path) -> float:
    """Return how much longer a workspace is kept for debugging; 0 if it is not kept."""
    return max(0, _number_in(folder / _EXPIRY_FILE) - time.time())


def start_expiry_timer(folder: Path, env: Mapping[str, str]) -> None:
    start_detached([sys.executable, "-I", "-S", START_SCRIPT, "expire", folder], env)


def expire(folder: Path) -> None:
    """Remove a kept workspace once its time is up or it grows past its size limit."""
    limit = SizeLimit(folder, _number_in(folder / _SIZE_LIMIT_FILE))
    with contextlib.suppress(WorkspaceTooLargeError):
        while left := seconds_left(folder):
            limit.check_some()
            time.sleep(min(left, _EXPIRY_CHECK_SECONDS))
    remove(folder)


def remove(folder: Path) -> None:
    """Remove a folder, even if a test has left parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, _ in os.walk(folder):
        for path in (Path(parent, name) for name in folders):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _number_in(file: Path) -> float:
    try:
        return float(file.read_text())
    except (OSError, ValueError):
        return 0


def _without_marks(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not name.startswith(MARK_PREFIX)}
