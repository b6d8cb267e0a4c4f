"""Chooses the interpreter for a repository's tests, and collects the tests with it."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.cli.common.collect_tests import run_collection_script
from bot.cli.common.interpreters import version_problem
from pipelines.errors import InputError
from pipelines.worker.one_line_errors import find_error_line
from pipelines.worker.workspace.folder import is_environment

_USUAL_NAMES = (".venv", "venv")


@dataclass(frozen=True, kw_only=True)
class FoundTests:
    """What pytest collected with one interpreter. Paths in strings are relative to the repository's root."""

    python: Path
    # The interpreter's `sys.prefix`.
    environment: Path
    # The folder from which the user runs pytest: the root, or a subfolder.
    project: Path
    # The `testpaths`, or the paths in `addopts`. Unlike the others, these are relative to `project`.
    named_paths: Sequence[str]
    # Each test's file.
    tests: Sequence[str]
    # The error of each file that cannot be imported. The key "pytest" holds why pytest could not start.
    failures: Mapping[str, str]
    # The files under the root that were imported.
    imported: Sequence[str]
    # Whether `addopts` asks for xdist's workers.
    parallel: bool


def find_with_best_python(root: Path, project: Path) -> tuple[FoundTests, list[str]]:
    """Use the interpreter that collects the most tests. Also return why earlier candidates were rejected."""
    attempts: list[tuple[FoundTests, list[str]]] = []
    reasons: list[str] = []
    for python in dict.fromkeys(_candidates(root, project)):
        try:
            found = find_tests(root, project, python)
        except InputError as problem:
            # The system's Python rarely has pytest, so only a virtual environment is worth reporting.
            reasons += [str(problem)] if is_environment(python.parent.parent) else []
            continue
        attempts.append((found, list(reasons)))
        if not found.failures:
            break
        name, error = next(iter(found.failures.items()))
        reasons.append(f"with {python}, {name} fails: {error}")
    if not attempts:
        raise InputError("\n".join(["no interpreter can run the tests; name one with --python", *reasons]))
    return max(attempts, key=lambda pair: (len(pair[0].tests), "pytest" not in pair[0].failures))


def _candidates(root: Path, project: Path) -> Iterator[Path]:
    """Yield interpreters, the most likely first."""
    inside = [folder for folder in {*project.iterdir(), *root.iterdir()} if is_environment(folder)]
    inside.sort(key=lambda folder: (folder.parent != project, folder.name not in _USUAL_NAMES, folder.name))
    active = [Path(folder) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (folder := os.environ.get(name))]
    # stagebot's own environment may be active just to put `stagebot` on the PATH, so it is tried last.
    users_own = [folder for folder in active[:1] if folder != Path(sys.prefix) or folder in inside]
    yield from (folder / "bin/python" for folder in (*users_own, *inside))
    if on_path := shutil.which("python") or shutil.which("python3"):
        yield Path(on_path)
    yield Path(sys.executable)


def find_tests(root: Path, project: Path, python: Path) -> FoundTests:
    """Collect the tests. Raise `InputError` if jobs could not use this interpreter."""
    answer, output = run_collection_script(
        Path(__file__).with_name("find_tests_script.py"), str(python), root, {"project": str(project)}
    )
    if why := version_problem(answer["python"], answer.get("pytest", "")):
        raise InputError(f"{python} {why}")
    environment = Path(answer["prefix"])

    def inside(files: Sequence[str]) -> list[str]:
        paths = map(Path, files)
        return [path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)]

    failures = answer["failures"] if "tests" in answer else {"pytest": output}
    return FoundTests(
        python=Path(answer["executable"]),
        environment=environment,
        project=project,
        named_paths=answer["paths"],
        tests=inside(answer.get("tests", ())),
        failures={name: find_error_line(text) for name, text in failures.items()},
        imported=inside(answer.get("imported", ())),
        parallel=answer.get("parallel", False),
    )
