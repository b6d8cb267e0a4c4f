"""A commit's files as `git ls-tree` lists them."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from hashlib import sha256

# Git's "mode type id" for each path. It covers content, permissions, symlinks and submodules.
Tree = Mapping[str, str]


def tree_digest(tree: Tree) -> str:
    return sha256(repr(sorted(tree.items())).encode()).hexdigest()[:32]


def changed_paths(old: Tree, new: Tree) -> list[str]:
    """Return the sorted paths that were added, removed or changed. A rename counts under both names."""
    return sorted({path for path, _ in old.items() ^ new.items()})


def paths_under(sorted_paths: Sequence[str], folder: str) -> Sequence[str]:
    """List the paths at any depth below the folder."""
    if folder in ("", "."):
        return sorted_paths
    # "0" is the character after "/".
    return sorted_paths[bisect_left(sorted_paths, folder + "/") : bisect_left(sorted_paths, folder + "0")]


def is_inside(path: str, folder: str) -> bool:
    """The root folder is ""."""
    return not folder or path.startswith(f"{folder}/")
