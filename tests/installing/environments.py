"""New virtual environments that start with the dependencies which pip would download into them.

Downloading and unpacking torch takes minutes, and linking its files from the tests' own environment takes
seconds. Only declared dependencies are linked, so one that `pyproject.toml` omits is still missing. pip still
installs stagebot itself, checks every requirement, and fetches any that is not met.
"""

import os
import shutil
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
MAKE_RUN_NEEDS = ["stagebot[engine,visual]", "build", "setuptools"]


def make_environment(folder, requirements):
    """Create an environment with pip and the requirements, but without stagebot. Return its Python."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for name in _needed_by(["pip", *requirements]) - {"stagebot"}:
        distribution = metadata.distribution(name)
        # Scripts are outside site-packages, and would start the tests' own Python.
        for file in (file for file in distribution.files if file.parts[0] != ".."):
            _link(Path(file.locate()), site / file)
    return folder / "bin/python"


def _needed_by(requirements):
    """Return the names of the requirements, and of all that they need in turn."""
    seen, waiting = set(), list(map(Requirement, requirements))
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, _declared_by(name, extra))
                waiting += [
                    need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})
                ]
    return {name for name, _ in seen}


def _declared_by(name, extra):
    if name != "stagebot":
        return metadata.requires(name) or []
    # The installed metadata may be older than the working tree.
    return PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"]


def _link(source, target):
    # With symbolic links to folders, an upgrade by pip would delete files of the tests' own environment.
    if source.exists() and not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source, target)
        except OSError:
            # It is on another file system.
            shutil.copy2(source, target)
