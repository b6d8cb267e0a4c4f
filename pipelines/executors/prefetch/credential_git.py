"""Runs git with a credential that only one host is offered."""

import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from pipelines.executors.job_environment import job_variables
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.one_line_errors import describe_seconds
from pipelines.worker.workspace.git_commands import git_command, git_failure, options

FETCH_SECONDS = 3600

_HELPER = (
    """!f() { printf 'username=%s\\npassword=%s\\n' "$STAGEBOT_GIT_USER" "$STAGEBOT_GIT_PASSWORD"; }; f"""
)
# A fetch that has stalled ends after 120 seconds.
_STALL_LIMITS = ("http.lowSpeedLimit=1", "http.lowSpeedTime=120")


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)


class CredentialGit:
    """Offers `login` to the host of `url`.

    It uses a credential helper, since git would send a header on to the host that a redirect names.
    """

    def __init__(self, url: str, login: Login | None):
        self._login = login
        self._settings = list(_STALL_LIMITS)
        self._variables = job_variables(os.environ, secrets=(), pass_env=None)
        self._variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_NO_REPLACE_OBJECTS": "1"}
        if login and url.startswith(("http://", "https://")):
            parts = urlsplit(url)
            # The empty value turns off the machine's own helpers, which could store the password.
            self._settings += [
                "credential.helper=",
                f"credential.{parts.scheme}://{parts.netloc}.helper={_HELPER}",
            ]
            self._variables |= {"STAGEBOT_GIT_USER": login.user, "STAGEBOT_GIT_PASSWORD": login.password}

    def run(self, folder: Path, *arguments: str, check: bool = True, given: bytes = b"") -> str:
        try:
            done = subprocess.run(
                git_command(*options(*self._settings), *arguments),
                cwd=folder,
                # Without a ceiling, git would skip a damaged repository and use one further up.
                env={**self._variables, "GIT_CEILING_DIRECTORIES": str(folder.parent)},
                input=given,
                capture_output=True,
                timeout=FETCH_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise InfrastructureError(f"git did not finish in {describe_seconds(FETCH_SECONDS)}") from None
        if done.returncode and check:
            output = done.stderr.decode(errors="replace")
            raise git_failure(output.replace(self._login.password, "***") if self._login else output)
        return os.fsdecode(done.stdout)
