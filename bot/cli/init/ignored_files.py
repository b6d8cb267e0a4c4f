"""Finds the git-ignored files that a repository's tests are likely to need, as patterns for `borrow`."""

import glob
import itertools
import re
import tempfile
from collections import defaultdict
from pathlib import Path, PurePosixPath

from bot.cli.init.find_tests import Survey
from pipelines.errors import InputError
from pipelines.git import Git, GitError
from pipelines.worker.protocol.matching import containers
from pipelines.worker.workspace.borrowed_files import borrowed_files
from pipelines.worker.workspace.folder import is_environment

# Every run reads what is borrowed, and every job copies it. Modules are worth that at any size.
MAX_DATA_BYTES = 100 * 2**20

_MODULES = (".py", ".so")
_LITTER = re.compile(r"(^|/)(\.|__pycache__|node_modules)|(\.(py[co]|log|o|c|cpp|orig|bak|egg-info)|~)$")
# What follows a compiled module's name differs from one Python and machine to the next.
_BUILD_TAG = re.compile(r"\.(cpython|pypy)[\w-]+\.so$")
_MANY = 3


def files_to_borrow(root: Path, found: Survey) -> tuple[list[str], list[str]]:
    """Give patterns for what is imported or lies in a package or among tests; then for what is too large."""
    imported = {holder for file in found.imported for holder in containers(file)}
    test_folders = {PurePosixPath(file).parent for file in set(found.tests)}
    modules: list[str] = []
    data: dict[str, list[str]] = defaultdict(list)
    for name in _ignored(root):
        path = PurePosixPath(name)
        if any(is_environment(root / place) for place in containers(name)):
            continue
        above = reversed(path.parents[:-1])
        home = next((f for f in above if f in test_folders or (root / f / "__init__.py").exists()), None)
        if name in imported or (home and name.endswith(_MODULES)):
            modules.append(_BUILD_TAG.sub(".*.so", glob.escape(name)))
        elif home and not _LITTER.search(name):
            data[f"{glob.escape(str(home))}/**/*{glob.escape(path.suffix)}"].append(name)

    small: list[str] = []
    large: list[str] = []
    for wide, names in data.items():
        alike = len(names) >= _MANY and borrowed_files(root, [wide]) == sorted(names)
        for pattern in [wide] if alike else map(glob.escape, names):
            size = sum((root / file).stat().st_size for file in borrowed_files(root, [pattern]))
            (large if size > MAX_DATA_BYTES else small).append(pattern)
    return sorted({*modules, *small}), large


def _ignored(root: Path) -> list[str]:
    """List what git ignores, or would once the folder is a repository. A folder stands for all in it."""
    words = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    git = Git(root)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            env = {} if (root / ".git").exists() else {"GIT_DIR": scratch, "GIT_WORK_TREE": str(root)}
            if env:
                git.run("init", "--quiet", "--bare", scratch)
            paths = sorted(git.run(*words, env=env).split("\0")[:-1])
    except FileNotFoundError:
        raise InputError("git is not installed, and stagebot needs it") from None
    except GitError as error:
        raise InputError(f"{root} cannot be read by git: {error}") from None
    # Git also names a folder that is not ignored itself, if all that it holds is.
    pairs = itertools.pairwise([*paths, ""])
    return [path.rstrip("/") for path, after in pairs if not (path.endswith("/") and after.startswith(path))]
