import base64
import math
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.forges.base import ForgeError
from bot.forges.github.mirror import keep_merge
from pipelines.git import Git

NAME = "org/project"


def git(path, *arguments):
    command = ["git", f"--git-dir={path}", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def private(github):
    return github.create_repository("org/private", {"README.md": "Ours\n"}, private=True)


def test_the_branch_and_the_head_of_a_fork_arrive(forge, repo):
    pr = repo.open_pull_request({"a b/ü.py": "one = 1\n"}, author="outsider")

    fetched = forge.fetch(NAME, branch="main", number="1")

    assert (fetched.branch_tip, fetched.clone_url) == (repo.tip(), repo.clone_url)
    assert git(fetched.path, "show", f"{pr.head}:a b/ü.py") == "one = 1"
    assert forge.fetch("Org/Project", branch="main").path == fetched.path


def test_a_plain_path_is_a_clone_url(forge, repo):
    repo.clone_url = str(repo.path)

    assert forge.fetch(NAME, branch="main").branch_tip == repo.tip()


def test_a_commit_outlives_a_force_push_and_a_clean_up(forge, repo, pr):
    first = pr.head
    forge.fetch(NAME, branch="main", number="1")
    repo.push("main", {"other.py": "two = 2\n"})
    pr.rebase()

    mirror = forge.fetch(NAME, branch="main", number="1").path
    git(mirror, "gc", "--prune=now")

    assert git(mirror, "ls-tree", "--name-only", first).split() == ["README.md", "code.py"]
    assert git(mirror, "ls-tree", "--name-only", pr.head).split() == ["README.md", "code.py", "other.py"]
    assert forge.fetch(NAME, branch="main", number="1").branch_tip == repo.tip()


def test_a_deleted_branch_has_no_tip_and_its_name_can_become_a_folder(forge, repo, pr):
    tip = repo.push("release", {"version": "1"})
    assert forge.fetch(NAME, branch="release").branch_tip == tip
    repo.delete_branch("release")
    tip = repo.push("release/2", {"version": "2"})

    fetched = forge.fetch(NAME, branch="release", number="1")

    assert fetched.branch_tip is None
    assert git(fetched.path, "cat-file", "-t", pr.head) == "commit"
    assert forge.fetch(NAME, branch="release/2").branch_tip == tip


@pytest.mark.parametrize(
    "branch", ["--upload-pack=x", "it's;$(x)#&", "größe/日本\u2028語", "+main", "refs/heads/main"]
)
def test_an_odd_branch_name_is_only_a_name(forge, repo, branch):
    assert forge.fetch(NAME, branch=branch).branch_tip is None

    tip = repo.push(branch, {"a": "a"})

    assert forge.fetch(NAME, branch=branch).branch_tip == tip


def test_what_git_forbids_as_a_name_is_no_branch(forge, repo):
    for branch in ["", "*", "main:refs/heads/x", "main^", "a..b", "main\n", "a b", "a\0", "main/", "x.lock"]:
        assert forge.fetch(NAME, branch=branch).branch_tip is None


def test_a_tag_cannot_stand_in_for_a_branch(forge, repo):
    repo.tag("refs/heads/release", repo.tip())

    assert forge.fetch(NAME, branch="release").branch_tip is None


def test_a_missing_pull_request_ref_is_worth_another_try(forge, repo):
    with pytest.raises(ForgeError, match="has no refs/pull/9/head") as raised:
        forge.fetch(NAME, branch="main", number="9")

    assert not raised.value.permanent


def test_fetches_at_the_same_time_each_get_their_own_tip(forge, repo):
    tips = {f"branch-{index}": repo.push(f"branch-{index}", {"a": str(index)}) for index in range(8)}

    with ThreadPoolExecutor(8) as pool:
        fetched = list(pool.map(lambda branch: forge.fetch(NAME, branch=branch).branch_tip, tips))

    assert fetched == list(tips.values())


def test_what_a_killed_git_left_behind_does_no_harm(forge, repo, mirrors):
    (mirrors / "org/project.git.new").mkdir(parents=True)
    (mirrors / "org/project.git.new/config.lock").touch()
    mirror = forge.fetch(NAME, branch="main").path
    tip = repo.push("main", {"a": "a"})
    (mirror / f"refs/kept/{tip}.lock").touch()

    assert forge.fetch(NAME, branch="main").branch_tip == tip
    assert git(mirror, "rev-parse", f"refs/kept/{tip}") == tip


def loose_object(mirror, name):
    sha = git(mirror, "rev-parse", name)
    path = mirror / "objects" / sha[:2] / sha[2:]
    path.chmod(0o644)
    return path


def truncate_pack(mirror, head):
    git(mirror, "gc", "--quiet")
    (pack,) = mirror.glob("objects/pack/*.pack")
    pack.chmod(0o644)
    pack.write_bytes(pack.read_bytes()[:100])


DAMAGE = {
    "no HEAD": lambda mirror, head: (mirror / "HEAD").unlink(),
    "bad config": lambda mirror, head: (mirror / "config").write_text("[[["),
    "no objects": lambda mirror, head: shutil.rmtree(mirror / "objects"),
    "bad ref": lambda mirror, head: (mirror / "refs/kept" / head).write_text("nonsense"),
    "empty commit": lambda mirror, head: loose_object(mirror, head).write_bytes(b""),
    "missing tree": lambda mirror, head: loose_object(mirror, f"{head}^{{tree}}").unlink(),
    "garbled file": lambda mirror, head: loose_object(mirror, f"{head}:code.py").write_bytes(b"nonsense"),
    "swapped file": lambda mirror, head: loose_object(mirror, f"{head}:code.py").write_bytes(
        loose_object(mirror, f"{head}:README.md").read_bytes()
    ),
    "short pack": truncate_pack,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_mirror_is_rebuilt_with_the_other_pull_requests_commits(forge, repo, pr, damage):
    other = repo.open_pull_request({"other.py": "two = 2\n"})
    forge.fetch(NAME, branch="main", number="2")
    mirror = forge.fetch(NAME, branch="main", number="1").path
    # GitHub no longer has this one.
    (mirror / "refs/kept" / ("1" * 40)).write_text(pr.head + "\n")
    DAMAGE[damage](mirror, pr.head)

    assert forge.fetch(NAME, branch="main", number="1").branch_tip == repo.tip()

    git(mirror, "fsck")
    assert git(mirror, "show", f"{pr.head}:code.py", f"{other.head}:other.py") == "one = 1\ntwo = 2"


def test_a_kept_merge_outlives_a_clean_up_and_a_rebuild(forge, repo, pr):
    tip = repo.push("main", {"other.py": "two = 2\n"})
    mirror = forge.fetch(NAME, branch="main", number="1").path
    merge = Git(mirror).merge(tip, pr.head)
    keep_merge(mirror, merge)

    git(mirror, "gc", "--prune=now")
    assert git(mirror, "cat-file", "-t", merge) == "commit"
    shutil.rmtree(mirror / "objects")
    forge.fetch(NAME, branch="main")

    assert git(mirror, "show", f"{merge}:code.py", f"{merge}:other.py") == "one = 1\ntwo = 2"


def test_an_outage_does_not_cost_the_mirror(forge, github, private):
    mirror = forge.fetch("org/private", branch="main").path
    (mirror / "witness").touch()
    for times in (1, math.inf):
        github.fail("GET", "info/refs", times=times)
        with pytest.raises(ForgeError, match="git fetch failed"):
            forge.fetch("org/private", branch="main")

    assert (mirror / "witness").exists()


def test_a_mirror_that_cannot_be_written_is_a_forge_error(forge, repo, mirrors):
    mirrors.touch()

    with pytest.raises(ForgeError, match="cannot fetch"):
        forge.fetch(NAME, branch="main")


def test_the_token_is_in_no_argument_file_or_trace(forge, github, private, tmp_path, monkeypatch):
    spy = tmp_path / "bin/git"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$@" >> "{tmp_path}/arguments"\nexec "{shutil.which("git")}" "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", f"{spy.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_TRACE_CURL", str(tmp_path / "trace"))
    monkeypatch.setenv("GIT_TRACE_REDACT", "0")

    fetched = forge.fetch("org/private", branch="main")

    assert fetched.branch_tip == private.tip()
    assert "fetch" in (tmp_path / "arguments").read_text()
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert github.token.encode() not in written + fetched.clone_url.encode()
    assert base64.b64encode(f"x-access-token:{github.token}".encode()) not in written


def test_git_inherits_the_mirrors_lock_so_that_it_outlives_a_killed_service(
    forge, repo, tmp_path, monkeypatch
):
    spy = tmp_path / "bin/git"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\nls -l /proc/$$/fd >> "{tmp_path}/open"\nexec "{shutil.which("git")}" "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", f"{spy.parent}{os.pathsep}{os.environ['PATH']}")

    forge.fetch(NAME, branch="main")

    assert "org/project.git.lock" in (tmp_path / "open").read_text()


def test_credentials_in_a_clone_url_are_dropped(forge, private):
    clean = private.clone_url
    private.clone_url = clean.replace("://", "://user:password@")

    assert forge.fetch("org/private", branch="main").clone_url == clean


@pytest.mark.parametrize(("status", "shown"), [(401, "could not read Username"), (500, "remote: ***")])
def test_a_failed_fetch_is_not_a_missing_branch_and_shows_no_token(forge, github, private, status, shown):
    echo = {"body": github.token.encode(), "headers": {"Content-Type": "text/plain"}}
    github.fail("GET", "info/refs", status=status, times=math.inf, **echo)

    with pytest.raises(ForgeError, match="git fetch failed") as raised:
        forge.fetch("org/private", branch="main")

    assert shown in str(raised.value)
    assert github.token not in str(raised.value)
    assert not raised.value.permanent
    github.recover()
    assert forge.fetch("org/private", branch="main").branch_tip == private.tip()


def test_a_revoked_installation_token_is_replaced_before_git_needs_it(app_forge, github, private):
    app_forge.fetch("org/private", branch="main")
    github.installation_tokens.clear()
    tip = private.push("main", {"a": "a"})

    assert app_forge.fetch("org/private", branch="main").branch_tip == tip
