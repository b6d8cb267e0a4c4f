"""Chooses the repositories whose stored runs a command shows."""

from pathlib import Path

from bot.store.database import Session
from bot.store.run_lookup import repositories_to_show
from pipelines.errors import InputError
from pipelines.git import Git


def current_repositories(session: Session) -> list[str]:
    """Return the current checkout, as its runs name it. If it has had none, return the service's."""
    folder = Git(Path.cwd()).ask("rev-parse", "--git-common-dir")
    repositories = repositories_to_show(session, folder and str(Path(folder).resolve()))
    if not repositories:
        raise InputError("no run is stored for this folder; start one with `stagebot run` in a checkout")
    return repositories
