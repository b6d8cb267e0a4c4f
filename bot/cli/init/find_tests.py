"""Finds the interpreter that a repository's tests want, and what pytest sees with it."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.cli.common.collecting import ask_pytest
from pipelines.errors import InputError
from pipelines.worker.error_lines import telling_line
from pipelines.worker.start import OLDEST_PYTEST, OLDEST_PYTHON
from pipelines.worker.workspace.folder import is_environment

_USUAL_NAMES = (".venv", "venv")


@dataclass(frozen=True, kw_only=True)
class Survey:
    """Paths are relative to the repository's root."""

    python: Path
    # The folder of the interpreter's packages.
    environment: Path
    # Where plain pytest is run, which may be a folder of the repository.
    project: Path
    # The `testpaths`, or the paths in `addopts`, as they are written: relative to the project.
    named_paths: Sequence[str]
    # Each test's file.
    tests: Sequence[str]
    # The error line of each file that cannot be imported; under "pytest", why it could not even start.
    failures: Mapping[str, str]
    # The files under the root that were imported.
    imported: Sequence[str]
    # Whether `addopts` asks for xdist's workers.
    parallel: bool


def best_survey(root: Path, project: Path) -> tuple[Survey, list[str]]:
    """Take the likeliest interpreter that imports the most, and say what the likelier ones lacked."""
    surveys: list[tuple[Survey, list[str]]] = []
    lacks: list[str] = []
    for python in dict.fromkeys(_candidates(root, project)):
        try:
            found = survey(root, project, python)
        except InputError as problem:
            # Few people mean the system's Python, so its lack of pytest is no news.
            lacks += [str(problem)] if is_environment(python.parent.parent) else []
            continue
        surveys.append((found, list(lacks)))
        if not found.failures:
            break
        name, error = next(iter(found.failures.items()))
        lacks.append(f"with {python}, {name} fails: {error}")
    if not surveys:
        raise InputError("\n".join(["no interpreter can run the tests; name one with --python", *lacks]))
    return max(surveys, key=lambda pair: (len(pair[0].tests), "pytest" not in pair[0].failures))


def _candidates(root: Path, project: Path) -> Iterator[Path]:
    inside = [folder for folder in {*project.iterdir(), *root.iterdir()} if is_environment(folder)]
    inside.sort(key=lambda folder: (folder.parent != project, folder.name not in _USUAL_NAMES, folder.name))
    active = [Path(folder) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (folder := os.environ.get(name))]
    # stagebot's own environment may be active only so that its command is found.
    theirs = [folder for folder in active[:1] if folder != Path(sys.prefix) or folder in inside]
    yield from (folder / "bin/python" for folder in (*theirs, *inside))
    if on_path := shutil.which("python") or shutil.which("python3"):
        yield Path(on_path)
    yield Path(sys.executable)


def unfitness(python: Sequence[int], pytest: str) -> str | None:
    """Say what keeps jobs from using an interpreter with these versions, and how to put it right."""
    if tuple(python) < OLDEST_PYTHON:
        return (
            f"is older than Python {'.'.join(map(str, OLDEST_PYTHON))}; make the environment with a newer "
            "one, or give the stage `run: python -m pytest` in place of its `list`"
        )
    if int(re.sub(r"\D.*", "", pytest) or 0) < OLDEST_PYTEST:
        return f"has no pytest {OLDEST_PYTEST} or later; install 'pytest>={OLDEST_PYTEST}' there"
    return None


def survey(root: Path, project: Path, python: Path) -> Survey:
    """Raises InputError for an interpreter that no job could use."""
    answer, output = ask_pytest(
        Path(__file__).with_name("find_tests_script.py"), str(python), root, {"project": str(project)}
    )
    if why := unfitness(answer["python"], answer.get("pytest", "")):
        raise InputError(f"{python} {why}")
    environment = Path(answer["prefix"])

    def inside(files: Sequence[str]) -> list[str]:
        paths = map(Path, files)
        return [path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)]

    failures = answer["failures"] if "tests" in answer else {"pytest": output}
    return Survey(
        python=Path(answer["executable"]),
        environment=environment,
        project=project,
        named_paths=answer["paths"],
        tests=inside(answer.get("tests", ())),
        failures={name: telling_line(text) for name, text in failures.items()},
        imported=inside(answer.get("imported", ())),
        parallel=answer.get("parallel", False),
    )
