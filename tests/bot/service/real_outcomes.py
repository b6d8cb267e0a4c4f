"""Has the scripted executor judge each entry by the files of its job's commit, as pytest would."""

from functools import cache
from pathlib import Path

from pipelines.git import Git
from tests.bot.project import BROKEN

# What each entry really depends on, written out apart from the stage table's rules.
MODULES = {"test_core.py": ["core"], "test_kernel.py": ["core"], "test_long.py": ["core"]}
MODULES |= {"test_llama.py": ["core", "llama"], "test_moe.py": ["core", "moe"]}
# Each of these works alone. An entry that depends on both fails.
RENAMES, USES_OLD_NAME = "WORKS = True  # Renames a function.\n", "WORKS = True  # Calls the old name.\n"


@cache
def read(repository, commit, path):
    return Git(Path(repository)).run("show", f"{commit}:{path}") + "\n"


def modules_of(repository, commit, entry):
    return tuple(read(repository, commit, f"lib/{module}.py") for module in MODULES[entry])


def works(modules):
    return BROKEN not in modules and not {RENAMES, USES_OLD_NAME} <= set(modules)


def judge_by_files(executor):
    def outcome(spec, entry):
        return "passed" if works(modules_of(spec.local_repository, spec.commit, entry.text)) else "failed"

    executor.outcomes = dict.fromkeys(MODULES, outcome)
    executor.base_outcomes = dict.fromkeys(MODULES, outcome)
