"""Fetches the commit before any of its code runs, so that the job itself needs no credential."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from pipelines.worker.protocol.spec_and_report import LOG_FILE
from pipelines.worker.workspace.checkout import JobGit
from pipelines.worker.workspace.command_runner import CommandRunner
from pipelines.worker.workspace.log import JobLog

from .build_folder import FETCH_SECONDS, BuildFolder

_HELPER = (
    """!f() { printf 'username=%s\\npassword=%s\\n' "$STAGEBOT_GIT_USER" "$STAGEBOT_GIT_PASSWORD"; }; f"""
)


def fetch(build: BuildFolder) -> None:
    """Check out the commit and its submodules into `build.source`, which the worker then clones."""
    spec = build.request.spec
    log = JobLog(build.control / LOG_FILE)
    commands = CommandRunner(log, timeout_seconds=FETCH_SECONDS, tick=lambda: None)
    try:
        git = JobGit(commands, _with_credential(os.environ, spec.clone_url))
        git.check_out(spec.commit, build.source, sources=[spec.clone_url], origin=spec.clone_url)
    finally:
        commands.kill()
        log.close()


def _with_credential(variables: Mapping[str, str], url: str) -> dict[str, str]:
    """Offer the credential only to the repository's own host, since a commit can name any submodule host."""
    parts = urlsplit(url)
    if "STAGEBOT_GIT_PASSWORD" not in variables or parts.scheme not in ("http", "https"):
        return dict(variables)
    # The empty value turns off the machine's own helpers, which could store the password.
    settings = [("credential.helper", ""), (f"credential.{parts.scheme}://{parts.netloc}.helper", _HELPER)]
    first = int(variables.get("GIT_CONFIG_COUNT") or 0)
    added = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        added |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return {**variables, **added}
