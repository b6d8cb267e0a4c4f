"""The service's sandbox, as the bot uses it: to see that this machine allows one, and to probe in it."""

import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from pipelines.worker.errors import InfrastructureError
from pipelines.worker.one_line_errors import find_error_line
from pipelines.worker.sandbox.bubblewrap import sandbox_command
from pipelines.worker.sandbox.job_view import JobView

_TRIAL_SECONDS = 15


class Sandbox:
    """Hides `home` and the `secret_files` from jobs, even where they are in a folder that jobs see."""

    def __init__(self, home: Path, secret_files: Collection[Path] = ()):
        self.hidden = tuple(path.resolve() for path in (home, *secret_files))
        self._works = False

    def around(
        self, python: Path, variables: Mapping[str, str], mounts: Sequence[str] = ()
    ) -> tuple[list[str], dict[str, str]]:
        """Return the words and variables that start an interpreter as a job would see it."""
        folders = tuple(map(Path, mounts))
        return sandbox_command(
            JobView(variables=variables, hidden=self.hidden, mounts=folders, interpreters=(python,))
        )

    def problem(self, variables: Mapping[str, str]) -> str | None:
        """Return why this machine cannot make a sandbox, and what to do about it. None if it can."""
        if self._works:
            return None
        try:
            prefix, variables = self.around(Path(sys.executable), variables)
            trial = subprocess.run(
                [*prefix, sys.executable, "-I", "-S", "-c", ""],
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TRIAL_SECONDS,
            )
        except (InfrastructureError, OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        self._works = trial.returncode == 0
        said = find_error_line(trial.stderr) or f"exit status {trial.returncode}"
        fix = "install bubblewrap, and let it create user namespaces, as in docs/operate/security.md"
        return None if self._works else f"bubblewrap fails ({said}): {fix}"
