"""The service fetches private submodules and LFS files for its jobs, which get no credential."""

import threading
from dataclasses import replace

import pytest

from bot.forges.github.prefetcher import Prefetcher
from pipelines.executors.local import LocalExecutor
from tests.bot.project import TABLE
from tests.bot.service_harness import REPOSITORY, wait_until
from tests.fakes.git_lfs import ATTRIBUTES, GitHubWithLfs, pointer, require_git_lfs, with_submodules

STAGES = """\
version: 1
platforms:
  cpu: {}
stages:
  - {name: Check, platform: cpu, run: 'echo seen: $(cat a.bin lib/b.bin); env; git config --list'}
"""


@pytest.fixture
def github(tmp_path, clock):
    with GitHubWithLfs(tmp_path / "github", clock=clock) as github:
        yield github


@pytest.fixture
def library(github):
    return github.create_repository("other/library", ATTRIBUTES, private=True)


@pytest.fixture
def repo(github, bot, library):
    bot.configure(github_token=None, github_app_id=github.app_id, github_app_key=github.app_key)
    bot.restart()
    bot.context = replace(bot.context, prefetched=Prefetcher(bot.context.forge.client.credentials).is_ready)
    repo = github.create_repository(REPOSITORY, ATTRIBUTES | {TABLE: STAGES}, private=True)
    repo.move_branch("main", with_submodules(repo, repo.tip(), lib=(library.clone_url, library.tip())))
    return repo


def test_a_slow_fetch_holds_up_no_other_job(repo, bot, executor, monkeypatch):
    slow, quick = repo.open_pull_request({"a": ""}), repo.open_pull_request({"b": ""})
    released = threading.Event()
    monkeypatch.setattr(
        "bot.forges.github.prefetcher.PrivateContent.fetch",
        lambda _, commit: commit == slow.head and released.wait(60),
    )
    slow.comment("/bot run")
    quick.comment("/bot run")
    wait_until(lambda: bot.settle() or quick.status.state == "success")
    assert len(executor.specs) == 1
    released.set()
    bot.finish()

    assert slow.status.state == "success"


def test_a_submodule_that_the_app_cannot_read_ends_the_job_before_it_starts(repo, bot, library, executor):
    library.app_installed = False
    pr = repo.open_pull_request({"a": ""})
    pr.comment("/bot run")
    wait_until(lambda: bot.wait(minutes=1) or "completed with state" in pr.replies[-1])

    assert "the submodule lib" in pr.replies[-1] and not executor.specs and pr.status.state != "success"


@pytest.mark.slow
class TestWithRealJobs:
    @pytest.fixture
    def executor(self, tmp_path):
        require_git_lfs()
        return LocalExecutor(tmp_path / "home")

    def test_a_job_gets_lfs_files_and_private_submodules_and_no_token(
        self, repo, bot, github, library, tmp_path
    ):
        inner = library.push("main", {"b.bin": github.store("other/library", "inner\n")})
        files = repo.git.commit({"a.bin": github.store(REPOSITORY, "weights\n")}, repo.tip())
        pr = repo.open_pull_request(head=with_submodules(repo, files, lib=(library.clone_url, inner)))
        repo.push("main", {"moved": ""})
        pr.comment("/bot run")
        bot.finish()
        (log,) = (tmp_path / "home/jobs").glob("*/job.log")
        stored = [path.read_bytes() for path in (tmp_path / "home").rglob("*") if path.is_file()]

        assert pr.status.state == "success" and "seen: weights inner" in log.read_text()
        assert not any(token.encode() in data for token in github.installation_tokens for data in stored)

    @pytest.mark.parametrize("fault", ["from Git LFS", "must be in the base branch's .gitmodules"])
    def test_what_cannot_be_fetched_is_the_reason_in_the_reply(self, repo, bot, github, fault):
        secret = github.create_repository("org/secret", {"b.bin": "secret"}, private=True)
        bot.configure(infrastructure_retries=0)
        head = with_submodules(repo, repo.tip(), lib=(secret.clone_url, secret.tip()))
        pr = repo.open_pull_request(
            {"a.bin": pointer("never uploaded")}, head=None if "LFS" in fault else head
        )
        pr.comment("/bot run")
        wait_until(lambda: bot.settle() or "completed with state" in pr.replies[-1])

        assert fault in pr.replies[-1] and pr.status.state != "success"
        assert not any("authorization" in request.headers for request in github.asked_about("org/secret"))
