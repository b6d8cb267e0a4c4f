"""This repository's `test_lists/`: every engine suite is listed, and no `inputs` rule hides what one uses."""

import ast
from pathlib import Path

import pytest

from pipelines.catalog.formats.stage_table import parse_table
from pipelines.planning.input_rules import InputRules

ROOT = Path(__file__).parents[1]
FILES = [
    path.relative_to(ROOT).as_posix()
    for folder in ("engine", "tests/engine")
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]
# The package check runs the wheel, so all that the build read counts for it.
SUITES = sorted(p for p in FILES if "/test_" in p and p != "tests/engine/test_package.py")
CHECKPOINTS = [path.name for path in (ROOT / "tests/engine/sample_checkpoints").iterdir()]


def model_of(checkpoint):
    """A tiny checkpoint's name begins with its family's."""
    return next(p for p in FILES if p.startswith("engine/models/") and checkpoint.startswith(Path(p).stem))


def affecting(suite):
    rules = InputRules.of(parse_table((ROOT / "test_lists/stages.yml").read_text(), "stages.yml"), FILES)
    return {path for path in FILES if not rules.sparing(path, [suite])}


def imported_by(path):
    names = []
    for node in ast.walk(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.ImportFrom):
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return {f"{name.replace('.', '/')}.py" for name in names}.intersection(FILES)


@pytest.mark.parametrize("suite", SUITES)
def test_a_suite_is_listed_and_affected_by_what_it_imports_and_the_models_that_it_names(suite):
    lists = "".join(path.read_text() for path in (ROOT / "test_lists/test-db").iterdir())
    assert f"- {suite.removeprefix('tests/')}" in lists

    used = imported_by(suite)
    used |= {kernel for path in used if "engine/kernels/" in path for kernel in imported_by(path)}
    text = (ROOT / suite).read_text()
    used |= {model_of(name) for name in CHECKPOINTS if f'"{name}"' in text}
    assert used - affecting(suite) == set()


def test_a_model_affects_its_own_suite_and_not_the_others():
    models = set(map(model_of, CHECKPOINTS))
    for model in models:
        suite = model.replace("engine/models/", "tests/engine/models/test_")
        assert affecting(suite) & models == {model, "engine/models/llama.py"}
