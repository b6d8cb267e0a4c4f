"""Lists what TensorRT-LLM's pipeline does that an imported stage table does not."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from pipelines.catalog.files import Files
from pipelines.catalog.model import Stage, StageTable
from pipelines.catalog.stage_names import NAME, has_tag
from pipelines.catalog.trtllm.groovy import GroovyCode, NotConstant
from pipelines.catalog.trtllm.importer import pipeline_files
from pipelines.catalog.trtllm.stage_rows import StageRow, read_rows
from pipelines.worker.protocol.tests_root import UPSTREAM_TESTS_ROOT

_COMMAND_BUILDER = "getPytestBaseCommandLine"
_WORKER_COUNTS = f"{UPSTREAM_TESTS_ROOT}/agg_unit_mem_df.csv"
_LIST_CHECK = "check_test_list.py"
_VARIABLE = re.compile(r"""["' ] ?([A-Za-z_]\w*)=""")
_OPTION = re.compile(r"""["'](--[a-z][\w-]*|-p \w+)""")
# Options for reports, waivers and time limits, which a job handles by itself.
_REPLACED_OPTIONS = ("--csv", "--periodic-", "--rootdir", "--test-prefix", "--timeout", "--waives-file")
_MAX_NAMES = 20


def not_carried_over(files: Files, table: StageTable) -> list[str]:
    """Return a sentence for each thing, with the key of the stage table that can take it."""
    texts = pipeline_files(files)
    rows = [row for path, text in texts.items() for row in read_rows(text, path)[0]]
    codes = [GroovyCode(text) for text in texts.values()]
    found = [
        "Building and installing the wheel: add a stage of `kind: build` for each `cpu`, and a `setup`.",
        "Images and model folders: give each platform its `image` and `mounts`, and check its `label`.",
        "The paths that start multi-GPU and tagged stages: add `multi_gpu_paths` and `trigger_paths`.",
        *_sentence(
            "Stages without a test list: add each with `run`",
            (name for code in codes for name in _stages_without_list(code)),
        ),
        *_sentence(
            "Checks of released images, which another Jenkins job starts",
            (name for code in codes for name in _image_checks(code)),
        ),
        *_sentence(
            "The whole pipeline's variables: set those that the tests read in `env`, unless they are secret",
            (name for code in codes for name in _pipeline_variables(code)),
        ),
        *_about_pytest([text for code in codes for text in _command_strings(code)], table),
        *_about_stages(table.stages, {row.name: row for row in rows}),
    ]
    if any(_LIST_CHECK in text for text in texts.values()):
        found.append(f"The check of the test lists by {_LIST_CHECK}: add a stage with `run`.")
    if files.read(_WORKER_COUNTS, limit=1):
        found.append(f"The xdist workers of each unit test entry, in {_WORKER_COUNTS}: add `-n` to `args`.")
    return found


def _sentence(text: str, names: Iterable[str]) -> Iterator[str]:
    if unique := list(dict.fromkeys(names)):
        more = f" and {len(unique) - _MAX_NAMES} more" if len(unique) > _MAX_NAMES else ""
        yield f"{text} ({', '.join(unique[:_MAX_NAMES])}{more})."


def _about_pytest(strings: Sequence[str], table: StageTable) -> Iterator[str]:
    variables = [name for text in strings if _VARIABLE.match(text) for name in _VARIABLE.findall(text)]
    yield from _sentence(
        "pytest's variables: set those that the tests read in `env`", variables or ["LLM_ROOT"]
    )
    carried = {word.partition("=")[0] for stage in table.stages for word in stage.args}
    options = (found[1] for text in strings if (found := _OPTION.match(text)))
    yield from _sentence(
        "pytest's other options: add those that you need to `args`",
        (option for option in options if option not in carried and not option.startswith(_REPLACED_OPTIONS)),
    )


def _about_stages(stages: Sequence[Stage], rows: dict[str, StageRow]) -> Iterator[str]:
    yield from _sentence(
        "Platforms that are Slurm clusters: give them `executor: slurm`, and a partition as `label`",
        (stage.platform.name for stage in stages if rows[stage.shard_name(1)].on_slurm),
    )
    kinds = {
        "Comparing timings with the baseline after pytest. Without it, a slowdown passes": (
            stage for stage in stages if has_tag(stage.name, "Perf")
        ),
        "Packages that only some stages install: add them to their `setup`": (
            stage for stage in stages if has_tag(stage.name, "Ray") or has_tag(stage.name, "ModelExpress")
        ),
        "Containers that run beside the tests: start them in `setup`": (
            stage for stage in stages if has_tag(stage.name, "ModelExpress")
        ),
        "The launcher of tests on several nodes, and the scripts that start disaggregated servers": (
            stage for stage in stages if stage.nodes > 1
        ),
        "Installing the wheel in a clean system: give each its own platform's `image`, and a `setup`": (
            stage for stage in stages if stage.kind == "sanity"
        ),
        "Other variants of the build: name them in `needs`": (
            stage for stage in stages if "single-device" in stage.name or "llvm" in stage.name
        ),
    }
    for text, concerned in kinds.items():
        yield from _sentence(text, (stage.name for stage in concerned))


def _stages_without_list(code: GroovyCode) -> Iterator[str]:
    """Find the keys of maps like `["NAME": [pod, { ... }]]`. A key may be a constant in brackets."""
    constants = {}
    for index, (kind, word, _) in enumerate(code.tokens):
        if kind == "string" and code.word(index - 1) == "=":
            constants[code.word(index - 2)] = word
        if code.reads(index, ":", "[") and code.reads(index + 3, ",", "{"):
            key = (
                constants.get(code.word(index - 2), "")
                if code.word(index - 1) == ")"
                else code.word(index - 1)
            )
            if key[:1] in "\"'" and NAME.fullmatch(key[1:-1]):
                yield key[1:-1]


def _image_checks(code: GroovyCode) -> Iterator[str]:
    """Find the names in maps like `[name: "NAME-Sanity-Test", ...]`."""
    for index, (kind, word, _) in enumerate(code.tokens):
        if kind == "string" and "-Sanity-Test" in word and code.reads(index - 2, "name", ":"):
            yield word[1:-1]


def _pipeline_variables(code: GroovyCode) -> Iterator[str]:
    """Yield the names that `environment { ... }` sets."""
    for index, token in enumerate(code.tokens):
        if token.text == "environment" and code.word(index + 1) == "{":
            with suppress(NotConstant):
                yield from (code.word(one - 1) for one in code.inside(index + 1) if code.word(one) == "=")


def _command_strings(code: GroovyCode) -> Iterator[str]:
    """Yield the strings in the function that puts pytest's command line together."""
    for index in range(len(code.tokens)):
        if code.reads(index, "def", _COMMAND_BUILDER, "("):
            with suppress(NotConstant):
                body = code.inside(code.inside(index + 2).stop + 1)
                yield from (code.word(one) for one in body if code.tokens[one].kind == "string")
