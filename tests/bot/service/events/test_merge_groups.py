"""The service learns of every merge group: from an App's webhooks, from pushes, or from the poll."""

import pytest

from bot.store.models import Change, InboxEvent
from tests.bot.project import edit
from tests.bot.service_harness import REPOSITORY, without_webhooks


def queued(repo, files, *, base="main"):
    pr = repo.open_pull_request(files, base=base)
    repo.set_status(pr.head, "success")
    pr.enqueue()
    return pr


def stored_groups(bot):
    return {c.name: c.head for c in bot.rows(Change) if c.kind == "merge_group" and c.open}


def groups_of(queue):
    return {str(group.pull.number): group.commit for group in queue.groups}


@pytest.mark.parametrize("source", ["merge_group", "push", "poll"])
def test_the_stored_groups_follow_the_queue(bot, github, repo, source):
    queue = repo.add_merge_queue(app=source == "merge_group")
    deliver = github.deliver
    github.deliver = lambda headers, body: headers["X-GitHub-Event"] == source and deliver(headers, body)
    catch_up = bot.poll if source == "poll" else bot.settle

    first, second = queued(repo, edit("core")), queued(repo, {"notes.txt": "1"})
    catch_up()
    assert stored_groups(bot) == groups_of(queue) and len(queue.groups) == 2

    old = second.group.commit
    first.dequeue()
    catch_up()
    assert stored_groups(bot) == {"2": second.group.commit} != {"2": old}

    second.dequeue()
    catch_up()
    assert stored_groups(bot) == {}


def test_the_poll_stores_nothing_for_groups_that_it_knows(bot, repo):
    repo.add_merge_queue()
    queued(repo, edit("core")), queued(repo, {"notes.txt": "1"}).dequeue()
    events = len(bot.rows(InboxEvent))

    bot.poll()

    assert len(bot.rows(InboxEvent)) == events


def test_groups_are_listed_from_the_front_of_each_queue(bot, github, repo):
    def fill_queues():
        repo.push("release/1/pr-7", {})
        repo.add_merge_queue(method="squash"), repo.add_merge_queue("release/1/pr-7")
        pulls = [repo.open_pull_request({name: "1"}) for name in "abc"]
        for pr in (pulls[2], pulls[0], pulls[1]):
            repo.set_status(pr.head, "success")
            pr.enqueue()
        queued(repo, {"d": "1"}, base="release/1/pr-7")
        repo.push("gh-readonly-queue/main/not-a-group", {})

    without_webhooks(github, fill_queues)
    groups = bot.context.host.merge_groups(REPOSITORY)

    assert [group.number for group in groups] == ["3", "1", "2", "4"]
    assert [group.base_branch for group in groups] == ["main"] * 3 + ["release/1/pr-7"]
    assert [group.parent for group in groups[:3]] == [repo.tip(), groups[0].commit, groups[1].commit]
    assert bot.context.host.fetch(REPOSITORY, branch=groups[2].branch).branch_tip == groups[2].commit


@pytest.mark.parametrize("lost", [False, True])
def test_only_pushes_that_matter_are_stored(bot, github, repo, lost):
    repo.default_branch = "trunk"
    bot.configure(post_merge_branches="", branches={"release/*": {"require_current": True}})
    branches = ("trunk", "main", "release/1", "release/2")

    def push_all():
        for branch in branches:
            repo.push(branch, {})

    without_webhooks(github, push_all)
    bot.poll()
    repo.open_pull_request(edit("core"), base="release/1")
    without_webhooks(github, push_all) if lost else push_all()
    bot.poll()

    assert {c.name for c in bot.rows(Change) if c.kind == "branch"} == {"trunk", "release/1"}


def test_a_stacked_pull_request_has_the_base_of_its_stack(bot, repo, pr):
    upper = repo.open_pull_request(edit("moe"), base=pr.branch)

    upper.stack_on("main")

    assert [c.base_branch for c in bot.rows(Change) if c.name == str(upper.number)] == ["main"]
