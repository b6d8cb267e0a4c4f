"""Fetches the commit before any of its code runs, so that the job itself needs no credential."""

import os

from pipelines.executors.prefetch.credential_git import CredentialGit, Login
from pipelines.executors.prefetch.private_content import PrivateContent
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.workspace.checkout import require_commit_id
from pipelines.worker.workspace.git_commands import fetch_without_history, init

from .build_folder import MERGE_PACK, BuildFolder
from .service_downloads import download


def fetch(build: BuildFolder) -> None:
    """Fetch the commit, without its history, into the bare repository that the worker then clones."""
    spec = build.request.spec
    require_commit_id(spec.commit)
    user, password = os.environ.get("STAGEBOT_GIT_USER", ""), os.environ.get("STAGEBOT_GIT_PASSWORD")
    login = Login(user, password) if password else None
    git = CredentialGit(spec.clone_url, login)
    try:
        init(git, build.source, spec.commit, "--bare")
        # GitHub serves a fork's head by its id from the base repository too.
        fetch_without_history(git, build.source, spec.clone_url, *(spec.merge_parents or [spec.commit]))
        if spec.merge_parents:
            _add_merge(git, build)
    except InfrastructureError as error:
        raise InfrastructureError(f"cannot get commit {spec.commit[:12]}: {error}") from error
    content = PrivateContent(
        build.source, spec.clone_url, trusted_commit=spec.trusted_commit, login_for=lambda _: login
    )
    content.fetch(spec.commit)


def _add_merge(git: CredentialGit, build: BuildFolder) -> None:
    """Add the objects of the merge commit that its parents lack. Only the service has them."""
    pack = build.bundle / MERGE_PACK
    if not pack.exists():
        download(build.request, MERGE_PACK, pack)
    git.run(build.source, "index-pack", "--stdin", "--fix-thin", given=pack.read_bytes())
    git.run(build.source, "rev-list", "--quiet", "--objects", build.request.spec.commit)
