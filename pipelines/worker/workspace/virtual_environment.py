"""A job's own virtual environment, which sees the packages of the stage's interpreter.

Whatever the job installs lands here and not in the user's environment. Every process that it starts, whatever
its variables, finds the checkout in place of an editable install, and logs what it reads.
"""

import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from ..observing.in_process import paths
from . import site_hook
from .interpreters import InterpreterError, query_interpreter

_DESCRIBE = """
import json, site, sys, sysconfig
assert sys.version_info >= (3, 7)
folders = site.getsitepackages() + [site.getusersitepackages()]
print(json.dumps({
    "version": sys.version_info[:3],
    "prefix": sys.prefix,
    "base": getattr(sys, "_base_executable", sys.executable),
    "site": [folder for folder in sys.path if folder in folders],
    "path": sys.path,
    "scripts": sysconfig.get_path("scripts"),
    "purelib": sysconfig.get_path("purelib", "posix_prefix", {"base": "/"}),
}))
"""
_HOOK, _OBSERVER = "_stagebot_site", "_stagebot_observer"
# The first line of a console script, or the three that pip writes if the interpreter's path has a space.
_SHEBANG = re.compile(rb"#!(?:(/.*)/python[\d.]*\n|/bin/sh\n'''exec' [\"']?(/.*)/python[\d.]*.*\n' '''\n)")
_SHEBANG_BYTES = 4096
# Older kernels cut off a longer first line.
_PLAIN_SHEBANG = re.compile(r"\S{1,120}")


def create_environment(
    folder: Path, python: Path, *, variables: Mapping[str, str], tree: str | None, checkout: Path
) -> Path | None:
    """Make an environment on top of `python`, and return its interpreter.

    Return None if `python` does not run, or is a wrapper script, which the environment would bypass.
    """
    if _head(python).startswith(b"#!"):
        return None
    try:
        facts = query_interpreter(python, _DESCRIBE, variables=variables)
    except InterpreterError:
        return None
    prefix, base = Path(facts["prefix"]), Path(facts["base"]).resolve()
    major, minor, micro = facts["version"]
    own, packages = folder / "bin/python", folder / facts["purelib"].lstrip("/")
    packages.mkdir(parents=True)
    own.parent.mkdir()
    (folder / "lib64").symlink_to("lib")
    for name in ("python", f"python{major}", f"python{major}.{minor}"):
        own.with_name(name).symlink_to(base)
    (folder / "pyvenv.cfg").write_text(
        f"home = {base.parent}\ninclude-system-site-packages = false\nversion = {major}.{minor}.{micro}\n",
        encoding="utf-8",
    )
    shutil.copy(site_hook.__file__, packages / f"{_HOOK}.py")
    shutil.copytree(Path(paths.__file__).parent, packages / _OBSERVER, ignore=shutil.ignore_patterns("*.pyc"))
    places = facts["site"]
    if tree and _copy_metadata(facts["path"], Path(tree).resolve(), folder / "metadata"):
        places.append(str(folder / "metadata"))
    arguments = (places, str(prefix), tree, str(checkout))
    # pip hides the listed folders from an isolated build. The file's encoding depends on the locale.
    listed = "".join(f"{place}\n" for place in places if place.isascii())
    # Python reads these files in the order of their names, and what the job installs must come first.
    lines = f"{listed}import {_HOOK}; {_HOOK}.install{arguments!a}\n"
    if (observations := checkout.with_name(paths.OBSERVATIONS)).is_dir() and (major, minor) >= (3, 8):
        lines += f"import {_OBSERVER}.observer; {_OBSERVER}.observer.install({str(observations)!a})\n"
    (packages / "~stagebot.pth").write_text(lines)
    is_virtual = (prefix / "pyvenv.cfg").exists()
    _add_programs(own, Path(facts["scripts"]), link_others=is_virtual)
    if is_virtual:
        _link_data(prefix, folder)
    return own


def _copy_metadata(search_path: list[str], tree: Path, folder: Path) -> bool:
    """Copy the versions and entry points that `setup.py develop` keeps in the working tree, if it has any."""
    places = (Path(place).resolve() for place in search_path if place and not site_hook.is_installed(place))
    found = [info for place in places if place.is_relative_to(tree) for info in place.glob("*.egg-info")]
    for info in filter(Path.is_dir, found):
        shutil.copytree(info, folder / info.name, dirs_exist_ok=True)
    return folder.exists()


def _add_programs(python: Path, programs: Path, *, link_others: bool) -> None:
    """Copy the console scripts so that they start `python`. Otherwise `pip` would be the user's."""
    shebang = f"#!{python}\n"
    if not _PLAIN_SHEBANG.fullmatch(str(python)):
        shebang = f"#!/bin/sh\n'''exec' {shlex.quote(str(python))} \"$0\" \"$@\"\n' '''\n"
    for program in programs.glob("*"):
        own = python.with_name(program.name)
        if own.exists() or program.name.lower().startswith("activate"):
            continue
        match = _SHEBANG.match(_head(program))
        if match and Path((match[1] or match[2]).decode(errors="replace")).resolve() == programs.resolve():
            own.write_bytes(shebang.encode(errors="surrogateescape") + program.read_bytes()[match.end() :])
            own.chmod(0o755)
        elif link_others:
            own.symlink_to(program)
    # Any other pip on the PATH would install into its own environment.
    for pip in (python.with_name("pip"), python.with_name("pip3")):
        if not pip.exists():
            pip.write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} -m pip "$@"\n')
            pip.chmod(0o755)


def _link_data(prefix: Path, folder: Path) -> None:
    """Link the files that packages look for under `sys.prefix`. A linked folder would let writes through."""
    files = [file for name in ("etc", "include", "share") for file in (prefix / name).rglob("*")]
    for file in filter(Path.is_file, [*files, *(prefix / "lib").glob("*")]):
        link = folder / file.relative_to(prefix)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_SHEBANG_BYTES)
    except OSError:
        return b""
