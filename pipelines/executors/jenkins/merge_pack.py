"""Packs a merge commit that GitHub does not have, for an agent that has fetched its parents."""

import functools
import os
from pathlib import Path

from pipelines.executors.prefetch.credential_git import CredentialGit
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.workspace.git_commands import options

# With bitmaps, git would leave out objects that only the parents' history has, and the agent lacks that.
# With one thread, the same merge always gives the same bytes.
_SETTINGS = options("pack.useBitmaps=false", "pack.threads=1")


# All shards of a pipeline need the same pack.
@functools.lru_cache(maxsize=8)
def merge_pack(repository: str, commit: str, parents: tuple[str, ...]) -> bytes:
    """Return the commit, and what both sides changed as deltas. Raise InfrastructureError if git fails."""
    revisions = "".join(f"{line}\n" for line in (commit, *(f"^{parent}" for parent in parents)))
    command = ("pack-objects", "--quiet", "--stdout", "--revs", "--thin", "--delta-base-offset")
    git = CredentialGit(repository, None)
    try:
        return os.fsencode(git.run(Path(repository), *_SETTINGS, *command, given=revisions.encode()))
    except InfrastructureError as error:
        raise InfrastructureError(f"the merge {commit[:12]} cannot be packed: {error}") from error
