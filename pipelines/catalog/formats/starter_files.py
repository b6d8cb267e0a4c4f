"""The stage table, list and waiver file that `stagebot init` writes."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipelines.catalog.formats.lists import LIST_VERSION
from pipelines.catalog.formats.stage_table import TABLE_VERSION
from pipelines.catalog.gpu_names import known_gpu

WAIVERS_TEXT = """\
# Tests to excuse, one a line. For example:
# tests/test_example.py::test_slow SKIP (why)
# full:sm90/tests/test_example.py::test_fp8* XFAIL (why) expires=2030-01-31
"""

_PLAIN = re.compile(r"[\w.]*/[\w./-]*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class StarterFiles:
    """Generates the files from what `stagebot init` found in the repository and on this machine."""

    list_name: str
    # The paths that plain pytest collects, relative to the repository's root.
    targets: Sequence[str]
    # The GPU name that the driver reports, by SM.
    gpus: Mapping[int, str]
    python: str | None = None
    setup: str | None = None
    borrow: Sequence[str] = ()

    @property
    def stages(self) -> dict[str, int | None]:
        """Each stage's SM, by name. A machine with a GPU gets only GPU stages: a CPU stage hides the GPU."""
        return {f"{self._gpu_name(sm)}-Tests": sm for sm in self.gpus} or {"CPU-Tests": None}

    def table_text(self) -> str:
        lines = [f"version: {TABLE_VERSION}", "tests_root: .  # so test ids are pytest's own"]
        lines.append(
            f"python: {_scalar(self.python)}"
            if self.python
            else "# python: .venv/bin/python  # the tests' interpreter, if it is not stagebot's own"
        )
        lines.append(
            f"setup: {_scalar(self.setup)}"
            if self.setup
            else "# setup: make generated  # runs first, in each job's own copy of the repository"
        )
        if self.borrow:
            lines.append("borrow:  # git-ignored files that `stagebot run` takes from your working tree")
            lines += (f"  - {_scalar(pattern)}" for pattern in self.borrow)
        lines += ["platforms:", "  cpu: {}"]
        for sm, name in self.gpus.items():
            lines.append(f"  {self._platform(sm)}: {{gpu: {_scalar(known_gpu(name) or name)}, sm: {sm}}}")
        lines.append("stages:")
        for name, on in self.stages.items():
            lines.append(f"  - {{name: {name}, platform: {self._platform(on)}, list: {self.list_name}}}")
        return "\n".join(lines) + "\n"

    def list_text(self) -> str:
        return (
            f"version: {LIST_VERSION}\n"
            f"{self.list_name}:\n"
            "- tests:\n"
            "  # This entry runs all that pytest finds in these paths, new test files too. Each test file\n"
            "  # is reused and sharded by itself, and has 60 minutes.\n"
            f"  - {_scalar(' '.join(map(_target, self.targets)))}\n"
        )

    def _gpu_name(self, sm: int) -> str:
        return known_gpu(self.gpus[sm]) or f"SM{sm}"

    def _platform(self, sm: int | None) -> str:
        return "cpu" if sm is None else self._gpu_name(sm).lower()


def _target(path: str) -> str:
    if re.fullmatch(r"[\w.][\w./-]*", path) and path.upper() not in ("TIMEOUT", "ISOLATION"):
        return path
    return f"'{path}'" if '"' in path else f'"{path}"'


def _scalar(text: str) -> str:
    """Quote the text unless YAML is sure to read it as a string."""
    return text if _PLAIN.fullmatch(text) else json.dumps(text, ensure_ascii=False)
