"""The fake's answers and webhooks, and the forge's requests, against GitHub's published descriptions."""

import copy
import itertools
from dataclasses import replace

import pytest

from bot.forges.base import Annotation, CheckRun, CommentTarget, CommitStatus, ForgeError
from bot.forges.github.forge import GitHubForge
from bot.forges.github.setup_reader import SetupReader
from tests.fakes.github import FakeGitHub, Hook
from tests.fakes.github.openapi import Description
from tests.fakes.github.rest import ROUTES

pytestmark = pytest.mark.slow
NAME = "org/project"


@pytest.fixture(scope="module")
def description():
    return Description()


@pytest.fixture(scope="module")
def github(tmp_path_factory):
    """A fake that has given each kind of answer and sent each kind of webhook."""
    root = tmp_path_factory.mktemp("github")
    with FakeGitHub(root) as github:
        repo = github.create_repository(NAME, {"test_lists/stages.yml": "version: 1"})
        github.app_permissions["checks"] = "write"
        act_as_people(repo)
        for credentials in ({"token": github.token}, {"app_id": github.app_id, "app_key": github.app_key}):
            # An hour passes for the forge between any two calls, so no limit keeps it from asking.
            clock = itertools.count(step=3600).__next__
            forge = GitHubForge(api_url=github.api_url, mirrors=root / "mirrors", clock=clock, **credentials)
            act_as_the_bot(forge, repo)
            act_as_the_doctor(SetupReader(forge.client), repo, as_app="app_id" in credentials)
            be_refused(forge, github)
            github.installation_tokens.clear()
        repo.rename("org/renamed")
        forge.pull_request(NAME, "1")
        forge.post_comment(CommentTarget(repository=NAME, number="1"), "Moved")
    return github


def act_as_people(repo):
    repo.push("release", {"version": "1"})
    for author in ("maintainer", "outsider"):
        pr = repo.open_pull_request({author: "1"}, author=author)
        pr.edit_comment(pr.comment("Hello", author=author), "/bot run")
        pr.comment("From a deleted account", author=None)
        pr.edit_review(pr.review("Fine", author=author), "/bot run", editor="maintainer")
        pr.comment_on_line("Why?", author=author)
        pr.push({author: "2"})
        pr.retarget("release")
        pr.rebase()
        pr.retitle("Another title")
        pr.close()
        pr.reopen()
    pr.stack_on("main")
    pr.merge()
    queue = repo.add_merge_queue(app=True)
    for name in "ab":
        queued = repo.open_pull_request({name: "1"})
        repo.set_status(queued.head, "success")
        repo.set_status(queued.enqueue().commit, "failure" if name == "a" else "success")
    queue.advance()
    repo.comment_on_new_issue("Hello")
    repo.tag("v1", repo.tip())
    repo.push("old", {})
    repo.delete_branch("old")


def act_as_the_bot(forge, repo):
    forge.fetch(NAME, branch="main", number="1")
    for number, login in (("1", "maintainer"), ("2", "outsider")):
        forge.pull_request(NAME, number)
        forge.can_write(NAME, login)
    for thread in (
        CommentTarget(repository=NAME, number="1"),
        CommentTarget(repository=NAME, commit=repo.tip()),
    ):
        forge.edit_comment(thread, forge.post_comment(thread, "Started"), "Done")
        forge.replies(thread, since=repo.created_at)
        forge.delete_comment(thread, forge.find_comment(thread, "Done"))
    forge.reviews_since(NAME, "1", repo.created_at)
    forge.comments_since(NAME, repo.created_at)
    forge.pull_requests_since(NAME, repo.created_at)
    forge.branch_tips(NAME, "rel")
    forge.merge_groups(NAME)
    for state, url in (("pending", None), ("success", "https://example.org/1"), ("failure", None)):
        forge.set_status(
            NAME, repo.tip(), CommitStatus(context="stagebot", state=state, description="Text", url=url)
        )
    forge.status(NAME, repo.tip(), "stagebot")
    if forge.may_write_checks(NAME):
        check = CheckRun(
            name="report", external_id="1", title="Title", summary="Text", url="https://example.org/1"
        )
        forge.write_check_run(NAME, repo.tip(), check, None)
        annotation = Annotation(path="a.py", line=1, title="Title", message="Text")
        check = replace(check, conclusion="failure", annotations=(annotation,), offers_rerun=True)
        forge.write_check_run(NAME, repo.tip(), check, forge.find_check_run(NAME, repo.tip(), check))
        (run,) = repo.all_check_runs
        run.click(), run.rerun(), run.rerun_suite()


def act_as_the_doctor(reader, repo, *, as_app):
    repo.permissions[repo.github.bot_login] = "admin"
    repo.hooks = [Hook(), Hook(answers=[], has_secret=False)]
    repo.protections["main"] = repo.rulesets["main"] = {"stagebot": 4242, "lint": None}
    if as_app:
        reader.app_hook(reader.app())
        reader.installation(NAME)
    else:
        reader.try_reading(NAME, login=reader.account().login)
        reader.hooks(NAME)
    for path in ("test_lists/stages.yml", "absent"):
        reader.file(NAME, path)
    for branch in ("main", "release"):
        reader.checks_by_protection(NAME, branch)
        reader.checks_by_rulesets(NAME, branch)
        reader.merge_queue(NAME, branch)


def be_refused(forge, github):
    with pytest.raises(ForgeError, match="404"):
        forge.pull_request(NAME, "9")
    with pytest.raises(ForgeError, match="422"):
        forge.post_comment(CommentTarget(repository=NAME, number="1"), "")
    for kind, status in (("primary", 403), ("secondary", 429)):
        github.limit_rate(kind, status=status)
        with pytest.raises(ForgeError, match="rate limit"):
            forge.pull_request(NAME, "1")
    github.recover()


def test_every_answer_is_as_described(description, github):
    answers = [(r.operation, r.response.status, r.response.body) for r in github.requests]

    assert {operation for operation, status, _ in answers if status < 300} == {route[2] for route in ROUTES}
    assert {status for _, status, _ in answers} == {200, 201, 204, 301, 304, 307, 401, 403, 404, 422, 429}
    assert [problem for answer in answers for problem in description.check_response(*answer)] == []


def test_every_request_is_as_described(description, github):
    assert [problem for request in github.requests for problem in description.check_request(request)] == []


def test_every_webhook_is_as_described(description, github):
    assert {(d.event, d.payload.get("action")) for d in github.deliveries} == {
        ("push", None),
        ("pull_request_review_comment", "created"),
        *(("pull_request_review", action) for action in ("submitted", "edited")),
        *(("issue_comment", action) for action in ("created", "edited")),
        *(("pull_request", action) for action in ("opened", "synchronize", "edited", "closed", "reopened")),
        *(("pull_request", action) for action in ("stacked", "enqueued", "dequeued")),
        *(("merge_group", action) for action in ("checks_requested", "destroyed")),
        *(("check_run", action) for action in ("created", "completed", "requested_action", "rerequested")),
        ("check_suite", "rerequested"),
    }
    assert [
        problem for d in github.deliveries for problem in description.check_webhook(d.event, d.payload)
    ] == []


def test_the_checks_notice_what_is_not_as_described(description, github):
    requests = {request.operation: request for request in github.requests if request.response.status < 300}
    pull_request = copy.deepcopy(requests["pulls/get"].response.body)
    pull_request["head"]["sha"] = None
    webhook = copy.deepcopy(next(d.payload for d in github.deliveries if d.event == "issue_comment"))
    del webhook["comment"]["created_at"]
    status, listing = requests["repos/create-commit-status"], requests["issues/list-comments-for-repo"]

    found = {
        "$.head.sha: None is not": description.check_response("pulls/get", 200, pull_request),
        "never answers 201": description.check_response("pulls/get", 201, pull_request),
        "'created_at' is a required": description.check_webhook("issue_comment", webhook),
        "'passed' is not one of": description.check_request(replace(status, body=b'{"state": "passed"}')),
        "'url' was unexpected": description.check_request(
            replace(status, body=b'{"state": "error", "url": ""}')
        ),
        "is not POST": description.check_request(replace(status, path="/repos/org/project/status/main")),
        "does not ask for the version": description.check_request(replace(status, headers={})),
        "?order": description.check_request(replace(listing, query={"order": "asc"})),
    }

    for expected, problems in found.items():
        assert len(problems) == 1
        assert expected in problems[0]
