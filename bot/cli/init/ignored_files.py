"""Finds the git-ignored files that a repository's tests are likely to need, as patterns for `borrow`."""

import glob
import itertools
import re
import tempfile
from collections import defaultdict
from pathlib import Path, PurePosixPath

from bot.cli.init.find_tests import FoundTests
from pipelines.errors import InputError
from pipelines.git import Git, GitError
from pipelines.worker.protocol.matching import containers
from pipelines.worker.workspace.borrowed_files import borrowed_files
from pipelines.worker.workspace.folder import is_environment

# Every run hashes the borrowed files and every job copies them, so data is capped. Modules are not.
MAX_DATA_BYTES = 100 * 2**20

_MODULES = (".py", ".so")
_CLUTTER = re.compile(r"(^|/)(\.|__pycache__|node_modules)|(\.(py[co]|log|o|c|cpp|orig|bak|egg-info)|~)$")
# A compiled module's suffix depends on the Python version and the machine.
_BUILD_TAG = re.compile(r"\.(cpython|pypy)[\w-]+\.so$")
_MIN_FILES_FOR_WILDCARD = 3


def files_to_borrow(root: Path, found: FoundTests) -> tuple[list[str], list[str]]:
    """Return patterns for ignored files that are imported or lie in a package or a test folder.

    The first list is to be borrowed. The second is data too large to borrow without asking.
    """
    imported = {folder for file in found.imported for folder in containers(file)}
    test_folders = {PurePosixPath(file).parent for file in set(found.tests)}
    modules: list[str] = []
    data: dict[str, list[str]] = defaultdict(list)
    for name in _ignored(root):
        path = PurePosixPath(name)
        if any(is_environment(root / place) for place in containers(name)):
            continue
        above = reversed(path.parents[:-1])
        owner = next((f for f in above if f in test_folders or (root / f / "__init__.py").exists()), None)
        if name in imported or (owner and name.endswith(_MODULES)):
            modules.append(_BUILD_TAG.sub(".*.so", glob.escape(name)))
        elif owner and not _CLUTTER.search(name):
            data[f"{glob.escape(str(owner))}/**/*{glob.escape(path.suffix)}"].append(name)

    def matches(pattern: str) -> list[str]:
        return borrowed_files(Git(root).run, root, [pattern])

    small: list[str] = []
    large: list[str] = []
    for wildcard, names in data.items():
        use_wildcard = len(names) >= _MIN_FILES_FOR_WILDCARD and matches(wildcard) == sorted(names)
        for pattern in [wildcard] if use_wildcard else map(glob.escape, names):
            size = sum((root / file).stat().st_size for file in matches(pattern))
            (large if size > MAX_DATA_BYTES else small).append(pattern)
    return sorted({*modules, *small}), large


def _ignored(root: Path) -> list[str]:
    """List what git ignores, or would ignore after `git init`. An ignored folder is listed as one path."""
    options = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    git = Git(root)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            env = {} if (root / ".git").exists() else {"GIT_DIR": scratch, "GIT_WORK_TREE": str(root)}
            if env:
                git.run("init", "--quiet", "--bare", scratch)
            paths = sorted(git.run(*options, env=env).split("\0")[:-1])
    except FileNotFoundError:
        raise InputError("git is not installed, and stagebot needs it") from None
    except GitError as error:
        raise InputError(f"{root} cannot be read by git: {error}") from None
    # Git also lists a folder that is not ignored itself when all its files are. Drop such folders.
    pairs = itertools.pairwise([*paths, ""])
    return [path.rstrip("/") for path, after in pairs if not (path.endswith("/") and after.startswith(path))]
