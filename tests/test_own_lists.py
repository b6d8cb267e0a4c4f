"""This repository's `test_lists/`: every engine suite is listed, and no `inputs` rule hides what one uses."""

import ast
from pathlib import Path

import pytest

from pipelines.catalog.model import Entry
from pipelines.catalog.table import parse_table
from pipelines.planning.inputs import Inputs

ROOT = Path(__file__).parents[1]
FILES = [
    path.relative_to(ROOT).as_posix()
    for folder in ("engine", "tests/engine")
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]
# The package check is a sanity stage, which every rule with a target reaches.
SUITES = sorted(p for p in FILES if "/test_" in p and p != "tests/engine/test_package.py")
MODELS = {path.name.split("_")[0] for path in (ROOT / "tests/engine/checkpoints").iterdir()}


def affecting(suite, files=FILES):
    table = parse_table((ROOT / "test_lists/stages.yml").read_text(), "stages.yml")
    inputs = Inputs(dict.fromkeys(files, "100644 blob 0"), table)
    stage = next(stage for stage in table.stages if stage.kind == "test")
    entry = Entry(text="", targets=(suite.removeprefix("tests/"),))
    return set(inputs.group(files).affecting([inputs.reach(stage, entry)]))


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
    named = [model for model in MODELS if "CHECKPOINTS" in text and f'"{model}_' in text]
    used |= {path for path in FILES for model in named if path.startswith(f"engine/models/{model}")}
    assert used - affecting(suite) == set()


def test_a_new_suite_is_affected_by_every_model_layer_and_kernel():
    suite = "tests/engine/test_new.py"
    wanted = {path for path in FILES if path.startswith("engine/") and "/visual/" not in path}
    assert wanted - affecting(suite, [*FILES, suite]) == set()


def test_a_model_spares_the_suites_of_the_others():
    models = {f"engine/models/{name}.py" for name in ("nemotron", "llama", "gpt_oss")}
    for model in models:
        assert affecting(model.replace("engine/models/", "tests/engine/test_")) & models == {model}
