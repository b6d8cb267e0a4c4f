import pytest

from pipelines.catalog.formats.stage_table import parse_table
from pipelines.catalog.lint.platforms_and_builds import check_builds, check_platforms


def findings(platforms, *stages):
    rows = "".join(f"  - {{run: make, {stage}}}\n" for stage in stages)
    table = parse_table(f"version: 1\nplatforms: {platforms}\nstages:\n{rows}", "stages.yml")
    return [str(finding) for finding in (*check_platforms(table), *check_builds(table))]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("mount: [/data]", "did you mean 'mounts'?"),
        ("executer: slurm", "did you mean 'executor'?"),
        ("env: {A: b}", "give it to the platform's stages"),
        ("executor: kubernetes", "write local, jenkins or slurm"),
        ("mounts: nfs", "write a list of absolute paths"),
        ("cpu: arch64", "did you mean 'aarch64'?"),
    ],
)
def test_a_platforms_key_that_would_do_nothing_is_a_warning(keys, words):
    (only,) = findings(f"{{p: {{{keys}}}}}", "name: A, platform: p")
    assert only.startswith("stages.yml:2: warning:") and only.endswith(words)


def test_sound_keys_and_free_facts_have_no_findings():
    platforms = "{p: {executor: slurm, mounts: /data, cpu: AMD64, env: staging}}"
    assert findings(platforms, "name: A, platform: p") == []


def test_a_stage_without_a_build_for_its_architecture_is_a_warning():
    platforms = "{x86: {cpu: x86_64}, arm: {cpu: aarch64}}"
    build = "name: Build, kind: build, platform: x86, artifacts: [lib.so]"
    (only,) = findings(platforms, build, "name: A, platform: arm")
    assert only.startswith("stages.yml:5: warning: no build is for aarch64")
    assert findings(platforms, build, "name: A, platform: arm, needs: [Build]") == []


def test_a_file_from_two_builds_is_a_warning():
    builds = [f"name: {name}, kind: build, platform: p, artifacts: [lib.so, '*.whl']" for name in "XY"]
    (only,) = findings("{p: {}}", *builds, "name: A, platform: p")
    assert only.endswith("the stage A gets 'lib.so' from X and Y; choose one with `needs`")
    assert findings("{p: {}}", *builds, "name: A, platform: p, needs: Y") == []
