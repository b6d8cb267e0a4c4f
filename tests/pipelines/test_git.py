import os
import shutil
import subprocess

import pytest

from pipelines.git import Git, GitError, MergeConflict
from tests.bot.service_harness import Clock
from tests.fakes.github.git import BareRepository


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


def test_a_merge_is_the_same_commit_in_any_clone_and_at_any_time(tmp_path, monkeypatch):
    origin = BareRepository(tmp_path / "origin", Clock())
    start = origin.commit({"old/a.py": "a = 1\n", "b.py": "b = 1\n"}, None)
    base = origin.commit({"old/a.py": None, "new/a.py": "a = 1\n"}, start)
    head = origin.commit({"old/a.py": "a = 2\n", "old/c.py": "c = 1\n"}, start)
    copy = Git(shutil.copytree(origin.path, tmp_path / "copy"))
    copy.run("config", "i18n.commitEncoding", "latin1")
    copy.run("config", "commit.gpgSign", "true")
    git = Git(origin.path)

    merge = git.merge(base, head)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2030-01-01T00:00:00+09:00")

    assert copy.merge(base, head) == merge
    assert git.run("rev-parse", f"{merge}^@").split() == [base, head]
    assert sorted(git.files(merge).tree) == ["b.py", "new/a.py", "old/c.py"]
    assert git.run("show", f"{merge}:new/a.py") == "a = 2"
    assert (git.merge(start, head), git.merge(merge, head)) == (head, merge)


def test_a_conflict_names_its_files_and_a_missing_commit_is_no_conflict(tmp_path):
    origin = BareRepository(tmp_path / "origin", Clock())
    start = origin.commit({"a b/\u00fc.py": "1\n", "gone.py": "1\n", "fine.py": "1\n"}, None)
    base = origin.commit({"a b/\u00fc.py": "2\n", "gone.py": None}, start)
    head = origin.commit({"a b/\u00fc.py": "3\n", "gone.py": "3\n", "fine.py": "3\n"}, start)

    with pytest.raises(MergeConflict) as conflict:
        Git(origin.path).merge(base, head)
    with pytest.raises(GitError):
        Git(origin.path).merge(base, "1" * 40)

    assert conflict.value.paths == ["a b/\u00fc.py", "gone.py"]
