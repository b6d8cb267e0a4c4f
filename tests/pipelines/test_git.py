import os
import subprocess

import pytest

from pipelines.git import Git, GitError


def test_blobs_are_read_up_to_a_limit_in_any_order_and_after_an_error(tmp_path):
    git = Git(tmp_path)
    git.run("init", "--quiet")
    contents = {"empty": b"", "small": b"one\ntwo\n", "large": b"x" * (3 << 20)}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    git.run("add", "--all")
    files = git.files(git.run("write-tree"))

    for limit in (1, 100, 4 << 20):
        for name, content in contents.items():
            assert files.read(name, limit=limit) == content[:limit]
        with pytest.raises(GitError):
            git.blob("1" * 40, limit=limit)
    assert files.read("absent", limit=1) is None


def test_a_given_environment_replaces_the_inherited_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "private")
    git = Git(tmp_path, environment={"PATH": os.environ["PATH"], "GIVEN": "given"})

    assert git.run("-c", 'alias.show-all=!echo "$PRIVATE,$GIVEN"', "show-all") == ",given"


def test_a_command_past_its_time_limit_is_killed_and_is_not_taken_for_a_failure(tmp_path):
    os.mkfifo(tmp_path / "never-written")

    with pytest.raises(subprocess.TimeoutExpired):
        Git(tmp_path, timeout=0.1).ask("hash-object", "never-written")
