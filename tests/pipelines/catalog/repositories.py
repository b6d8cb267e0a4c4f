"""Small repositories, in memory and on disk, and the commands run on them."""

import contextlib
import io
import json
import textwrap
from typing import NamedTuple

from bot.cli.main import main
from pipelines.catalog.load import load_catalog, load_table

TABLE = """\
version: 1
platforms:
  cpu: {}
  h100: {gpu: H100, sm: 90}
  b200: {gpu: B200}
  rtx: {gpu: RTX5090}
stages:
  - {name: CPU-Build, kind: build, platform: cpu, run: make}
  - {name: H100-PyTorch, platform: h100, list: l0, shards: 2}
  - {name: DGX_B200-PyTorch-Post-Merge, platform: b200, list: l0}
  - {name: RTX5090-PyTorch, platform: rtx, list: l0}
models:
  gpt-oss-20b: ["*gpt_oss*20b*", "*TestGPTOSS*"]
  llama: ["*llama*"]
"""
SOURCES = {
    "tests/test_attention.py": """\
        import pytest

        @pytest.mark.parametrize("kind", ["window", "full"])
        def test_sinks(kind): pass

        def test_plain(): pass
        """,
    "tests/models/test_accuracy.py": """\
        import pytest

        class TestGPTOSS:
            def test_w4(self): pass
            def test_w8(self): pass

        @pytest.mark.parametrize("model", ["gpt_oss_20b", "llama_8b"])
        def test_logits(model): pass
        """,
    "tests/models/test_moe.py": """\
        def test_w4a8_route(): pass
        def test_w4a8_scale(): pass
        def test_dense(): pass
        """,
}
LIST, WAIVES = "test_lists/test-db/l0.yml", "test_lists/waives.txt"


def list_of(*entries, name="l0"):
    """The first entry is on line 4."""
    return f"version: 0.0.1\n{name}:\n- tests:\n" + "".join(f"  - {entry}\n" for entry in entries)


def repository(*entries, waives="", table=TABLE, files=()):
    listed = list_of(*entries or ("test_attention.py", "models"))
    return {"test_lists/stages.yml": table, LIST: listed, WAIVES: waives, **SOURCES, **dict(files)}


def as_bytes(content):
    return content if isinstance(content, bytes) else textwrap.dedent(content).encode()


class MemoryFiles:
    def __init__(self, contents):
        self.contents = {path: as_bytes(content) for path, content in contents.items()}
        self.reads = []

    def read(self, path, *, limit):
        if path not in self.contents:
            return None
        self.reads.append(path)
        return self.contents[path][:limit]

    def under(self, folder):
        return sorted(path for path in self.contents if not folder or path.startswith(f"{folder}/"))


def open_catalog(contents):
    files = MemoryFiles(contents)
    return load_catalog(files, load_table(files)), files


def stage_of(catalog, start):
    return next(stage for stage in catalog.table.stages if stage.name.startswith(start))


def write(root, contents):
    for path, content in contents.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(as_bytes(content))
    return root


class Answer(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()

    @property
    def json(self):
        return json.loads(self.out)


def stagebot(root, *arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([*arguments, "--repo-root", str(root)])
        except SystemExit as stop:
            status = stop.code
    return Answer(status, out.getvalue(), err.getvalue())
