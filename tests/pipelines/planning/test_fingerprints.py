"""Stored results are found by fingerprint, so its value may change only together with `SCHEME`."""

from dataclasses import replace

from pipelines.catalog.model import Platform, Stage
from pipelines.planning.fingerprints import fingerprint, stage_digest
from pipelines.planning.trees import tree_digest
from pipelines.worker.protocol.spec_and_report import EntrySpec, WaiverRule


def test_a_fingerprint_keeps_its_value():
    platform = Platform(name="h100", gpu="H100", sm=90, facts={"cpu": "x86_64"})
    stage = Stage(name="H100-Tests", platform=platform, list="l0", gpus=1, setup="make")
    build = Stage(name="Build", kind="build", platform=platform, run="make", artifacts=("out/",))
    paths = ["a.py", "core.py", "docs/x.md", "tests/conftest.py", "tests/test_a.py"]
    tree = {path: f"100644 blob {number:040}" for number, path in enumerate(paths)}
    files = tree_digest(tree)
    waivers = (WaiverRule(pattern="test_a.py::test_x", marker="XFAIL"),)
    spec = EntrySpec(text="test_a.py", targets=("test_a.py",), timeout_seconds=3600, waivers=waivers)
    digest = stage_digest(stage, tests_root="tests", environment="python 3.11", builds=[build])
    assert fingerprint(spec, files=files, stage=digest) == (
        "33af8db1df233b7a31b86c320c1ef647",
        "d148a81f8d5cc81c960e3065f7c94737",
        "17c6af56fdd4c5ca148c9abdf2dee33c",
    )


def test_each_job_setting_changes_the_digest():
    platform = Platform(name="cpu")
    stage = Stage(name="Tests", platform=platform, list="l0")
    edits = [
        {},
        {"env": {"A": "1"}},
        {"env": {"A": "2"}},
        {"args": ("-x",)},
        {"needs": ()},
        {"needs": ("B",)},
    ]
    edits += [
        {"platform": replace(platform, **edit)} for edit in ({"executor": "slurm"}, {"mounts": ("/a",)})
    ]
    stages = [replace(stage, **edit) for edit in edits]
    digests = {stage_digest(one, tests_root="tests", environment="", builds=[]) for one in stages}
    assert len(digests) == len(edits)
