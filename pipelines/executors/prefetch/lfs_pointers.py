"""Reads a commit's Git LFS pointers from a bare repository, without writing any of its files."""

import os
import tempfile
from pathlib import Path

from pipelines.executors.prefetch.credential_git import CredentialGit
from pipelines.worker.workspace.git_commands import init
from pipelines.worker.workspace.lfs import MAX_POINTER_BYTES, TRACKED, Pointer, parse_pointer


def pointers_of(git: CredentialGit, repository: Path, commit: str) -> dict[str, Pointer]:
    """Return the pointers of the files that LFS tracks, by path."""
    blobs = _tracked_blobs(git, repository, commit)
    if not blobs:
        return {}
    names = "".join(f"{blob}\n" for blob in blobs.values()).encode()
    sizes = git.run(repository, "cat-file", "--batch-check=%(objectsize)", given=names).split()
    small = {
        path: int(size) for path, size in zip(blobs, sizes, strict=True) if int(size) <= MAX_POINTER_BYTES
    }
    names = "".join(f"{blobs[path]}\n" for path in small).encode()
    # With an empty format, each blob has one line break before it and one after it.
    output = os.fsencode(git.run(repository, "cat-file", "--batch=", given=names))
    pointers, start = {}, 1
    for path, size in small.items():
        if pointer := parse_pointer(output[start : start + size], path):
            pointers[path] = pointer
        start += size + 2
    return pointers


def _tracked_blobs(git: CredentialGit, repository: Path, commit: str) -> dict[str, str]:
    """git reads attributes only from an index or a working tree, so load the commit into a scratch index."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        init(git, folder, commit)
        (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(repository / "objects"))
        git.run(folder, "read-tree", commit)
        listing = git.run(folder, "ls-files", "--stage", "-z", "--", TRACKED)
    rows = (row.partition("\t") for row in listing.split("\0"))
    return {path: fields.split()[1] for fields, _, path in rows if fields.startswith("100")}
