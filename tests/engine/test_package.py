"""The wheel, installed into an empty folder and used from outside the checkout."""

import filecmp
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PACKAGES = ("bot", "pipelines", "engine")


def python(*arguments, **options):
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, errors="replace", **options
    )
    assert process.returncode == 0, process.stderr[-2000:]
    return process.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Install the build stage's wheel, or else one built here from a copy of the sources."""
    folder = tmp_path_factory.mktemp("package")
    wheels = sorted(ROOT.glob("dist/*.whl"), key=os.path.getmtime)
    if not wheels:
        for name in PACKAGES:
            shutil.copytree(ROOT / name, folder / "source" / name)
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, folder / "source")
        python("-m", "build", "--wheel", "--no-isolation", "--outdir", folder, folder / "source", cwd=folder)
        wheels = list(folder.glob("*.whl"))
    offline = ("--disable-pip-version-check", "--no-index", "--no-deps", "--no-compile")
    python("-m", "pip", "install", *offline, "--target", folder / "site", wheels[-1], cwd=folder)
    return folder / "site"


@pytest.fixture
def outside(site, tmp_path):
    """Run Python with the wheel first on its path, and the checkout nowhere on it."""
    inherited = [
        p
        for p in os.environ.get("PYTHONPATH", "").split(os.pathsep)
        if p and Path(p).resolve() != ROOT.resolve()
    ]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(site), *inherited]),
        "STAGEBOT_HOME": str(tmp_path),
    }
    return lambda *arguments: python(*arguments, cwd=tmp_path, env=environment)


def test_the_wheel_holds_every_source_file(site, outside):
    # An editable install of the checkout would quietly supply whatever the wheel lacks.
    sources = [
        p
        for name in PACKAGES
        for p in (ROOT / name).rglob("*")
        if p.is_file() and "__pycache__" not in p.parts
    ]
    _, different, absent = filecmp.cmpfiles(ROOT, site, [p.relative_to(ROOT) for p in sources], shallow=False)
    assert absent == []
    assert different == [], "the wheel in dist/ is out of date"
    found = outside(
        "-c", "import bot, engine, pipelines; print(bot.__file__, engine.__file__, pipelines.__file__)"
    )
    assert found.count(str(site)) == 3


def test_the_bot_reads_a_stage_table(site, outside, tmp_path):
    (tmp_path / "test_lists/test-db").mkdir(parents=True)
    (tmp_path / "test_lists/stages.yml").write_text(
        "{version: 1, platforms: {cpu: {}}, stages: [{name: CPU-PyTorch, platform: cpu, list: l0}]}"
    )
    (tmp_path / "test_lists/test-db/l0.yml").write_text(
        "{version: 0.0.1, l0: [{condition: {}, tests: [test_a.py]}]}"
    )
    assert (
        outside(site / "bin/stagebot", "map", "--repo-root", tmp_path, "--tests", "test_a.py")
        == "CPU-PyTorch-1\n"
    )


def test_the_engine_knows_its_version(site, outside):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert outside(site / "bin/stagebot-engine", "--version") == f"stagebot-engine {version}\n"


def test_the_engine_generates_text(site, outside):
    model = ROOT / "tests/engine/sample_checkpoints/nemotron_fp8_kv"
    options = ("--device", "cpu", "--max_output_len", 8, "--input_text", "Hello")
    assert 'Output [Text 0]: "' in outside(
        site / "bin/stagebot-engine", "run", "--engine_dir", model, *options
    )
