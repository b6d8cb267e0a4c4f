"""The fake refuses what GitHub refuses; otherwise the tests that rely on it would prove nothing."""

import json
import time

import jwt
import pytest
import requests

from tests.fakes.github.auth import issue_token


@pytest.fixture
def send(github):
    def send(method, path, body=None, token=github.token):
        headers = {"Authorization": f"Bearer {token}"}
        return requests.request(method, github.api_url + path, json=body, headers=headers, timeout=60)

    return send


@pytest.mark.parametrize(
    "status",
    [
        {"state": "passed"},
        {"state": "success", "description": "x" * 141},
        {"state": "success", "description": "🚀"},
        {"state": "success", "target_url": "/pipelines/1"},
    ],
)
def test_an_invalid_status_is_refused(send, repo, status):
    assert send("POST", f"/repos/org/project/statuses/{repo.tip()}", status).status_code == 422
    assert repo.all_statuses == []


def test_a_commit_takes_1000_statuses_in_each_context(send, repo):
    def post(context):
        path = f"/repos/org/project/statuses/{repo.tip()}"
        return send("POST", path, {"state": "pending", "context": context}).status_code

    post("stagebot")
    repo.all_statuses *= 999

    assert [post("stagebot"), post("StageBot"), post("other")] == [201, 422, 201]


def test_a_long_comment_is_refused(send, pr):
    assert send("POST", "/repos/org/project/issues/1/comments", {"body": "x" * 65_537}).status_code == 422
    assert pr.comments == []


def test_a_page_holds_30_and_links_to_the_next(send, github, pr):
    for index in range(31):
        pr.comment(str(index))

    first = send("GET", "/repos/org/project/issues/1/comments")
    second = send("GET", first.links["next"]["url"].removeprefix(github.api_url))

    assert [comment["body"] for comment in second.json()] == ["30"]
    assert "next" not in second.links


def test_an_installation_token_is_limited_in_time_and_place(send, github, repo, clock):
    github.create_repository("org/other")
    token, _ = issue_token(github, [repo])
    paths = ["/repos/org/project", "/repos/org/other", "/user", "/app"]

    assert [send("GET", path, token=token).status_code for path in paths] == [200, 404, 403, 401]
    clock.advance(3600)
    assert send("GET", paths[0], token=token).status_code == 401


@pytest.mark.parametrize("wrong", [{"iss": "1"}, {"exp": 1}, {"exp": 2**40}])
def test_a_wrong_jwt_is_refused(send, github, wrong):
    claims = {"iss": github.app_id, "iat": int(time.time()) - 60, "exp": int(time.time()) + 300}

    assert send("GET", "/app", token=jwt.encode(claims | wrong, github.app_key, "RS256")).status_code == 401


def test_a_private_repository_is_not_cloned_without_a_token(github):
    repo = github.create_repository("org/private", private=True)

    assert requests.get(repo.clone_url + "/info/refs?service=git-upload-pack", timeout=60).status_code == 401


def test_webhooks_can_be_late_lost_and_doubled(github, pr):
    received = []
    github.deliver = lambda headers, body: received.append(
        (json.loads(body)["comment"]["body"], headers["X-GitHub-Delivery"])
    )

    github.hold_webhooks()
    pr.comment("lost")
    github.drop_webhooks()
    github.hold_webhooks()
    pr.comment("first")
    pr.comment("second")
    assert received == []
    github.release_webhooks(reverse=True)
    github.redeliver(github.deliveries[-1])

    assert [body for body, _ in received] == ["second", "first", "second"]
    assert len({id for _, id in received}) == 3


def test_a_comment_moves_the_pull_requests_time_in_whole_seconds(pr, clock):
    expected = pr.updated_at.timestamp() + 5
    clock.advance(5.9)
    pr.comment("Hello")

    assert pr.updated_at.timestamp() == expected


def test_a_merge_joins_changes_to_one_file(repo):
    repo.push("main", {"list": "a\nb\nc\nd\n"})
    pr = repo.open_pull_request({"list": "A\nb\nc\nd\n", "README.md": None})
    base = repo.push("main", {"list": "a\nb\nc\nD\n"})

    merged = pr.merge()

    assert repo.git.text("rev-parse", "main", "main^1", "main^2").split() == [merged, base, pr.head]
    assert repo.git.text("ls-tree", "--name-only", merged) == "list"
    assert repo.git.text("show", f"{merged}:list") == "A\nb\nc\nD"


def test_a_repository_can_start_from_an_existing_one(github, repo):
    copy = github.create_repository("org/copy", {"new": "1"}, source=repo.path)

    assert copy.git.text("rev-parse", "main^") == repo.tip()
    assert copy.git.text("ls-tree", "--name-only", "main").split() == ["README.md", "new"]
