import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.forges.base import CommentTarget, CommitStatus, ForgeError
from bot.forges.github.forge import GitHubForge

NAME = "org/project"
TARGET = CommentTarget(repository=NAME, number="1")
PENDING = CommitStatus(context="stagebot", state="pending", description="Waiting")


@pytest.fixture(autouse=True)
def nothing_sleeps(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail(f"slept for {seconds} s"))


def failure(call, *arguments):
    with pytest.raises(ForgeError) as raised:
        call(*arguments)
    return raised.value


def tokens_made(github):
    return sum(request.path.endswith("/access_tokens") for request in github.requests)


@pytest.mark.parametrize("status", [502, None])
@pytest.mark.parametrize("after", [False, True])
def test_a_failed_post_is_sent_once_and_can_be_looked_for(forge, github, pr, status, after):
    github.fail("POST", "/comments", status=status, after=after, times=math.inf)

    error = failure(forge.post_comment, TARGET, "Done\n<!-- 7 -->")

    assert (error.permanent, error.retry_after) == (False, None)
    assert len(github.requests) == 1
    assert len(pr.replies) == int(after)
    assert (forge.find_comment(TARGET, "<!-- 7 -->") is not None) == after


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize(
    ("kind", "retry_after", "wait"),
    [("primary", False, 900), ("secondary", True, 900), ("secondary", False, 60)],
)
def test_a_rate_limit_says_how_long_to_wait(forge, github, pr, clock, status, kind, retry_after, wait):
    # GitHub's clock is not ours.
    clock.advance(86_400)
    github.limit_rate(kind, seconds=900, status=status, retry_after=retry_after)

    error = failure(forge.post_comment, TARGET, "Done")
    assert (error.permanent, error.retry_after) == (False, wait)
    assert len(github.requests) == 1

    clock.advance(900)
    forge.post_comment(TARGET, "Done")
    assert pr.replies == ["Done"]


@pytest.mark.parametrize(
    ("status", "body", "headers", "refused", "wait"),
    [
        (403, {"message": "Unable to create comment because issue is locked."}, {}, True, None),
        (422, {"message": "Validation Failed", "errors": ["was submitted too quickly"]}, {}, False, 60),
        (429, b"Slow down", {"Retry-After": "soon"}, False, 60),
        (429, b"[]", {"Retry-After": "99999999"}, False, 3600),
        (503, b"<html>", {"Retry-After": "7"}, False, 7),
        (307, {"message": "Moved"}, {}, True, None),
        (200, b"<html>Sign in</html>", {}, False, None),
        (201, {}, {}, False, None),
    ],
)
def test_other_answers_are_judged(forge, github, pr, status, body, headers, refused, wait):
    github.fail("POST", "/comments", status=status, body=body, headers=headers)

    error = failure(forge.post_comment, TARGET, "Done")

    assert (error.permanent, error.refused, error.retry_after) == (False, refused, wait)
    assert len(github.requests) == 1


def test_a_get_that_is_only_accepted_is_not_repeated(forge, github, pr):
    github.fail("GET", "/pulls", status=202, times=math.inf)

    assert not failure(forge.pull_request, NAME, "1").permanent
    assert len(github.requests) == 1


@pytest.mark.parametrize("new_name", ["org/renamed", "another-org/project", "another-org/renamed"])
@pytest.mark.parametrize("which", ["forge", "app_forge"])
def test_a_renamed_or_transferred_repository_is_read_and_written(request, github, repo, pr, which, new_name):
    forge = request.getfixturevalue(which)
    repo.rename(new_name)

    forge.edit_comment(TARGET, forge.post_comment(TARGET, "Started"), "Done")
    forge.set_status(NAME, pr.head, PENDING)

    assert (forge.current_name(NAME), forge.pull_request(NAME, "1").head) == (new_name, pr.head)
    assert (pr.replies, pr.status.state) == (["Done"], "pending")
    assert github.requests[-1].path == f"/repos/{new_name}/pulls/1"


def test_a_token_from_before_a_transfer_is_replaced(app_forge, repo, pr):
    app_forge.pull_request(NAME, "1")
    repo.rename("another-org/project")

    assert failure(app_forge.pull_request, NAME, "1").status == 404
    assert app_forge.pull_request(NAME, "1").head == pr.head


def test_a_redirect_to_another_host_or_in_a_circle_is_not_followed(forge, github, pr):
    path = f"/repos/{NAME}/issues/1/comments"
    for address, requests in ((github.url.replace("127.0.0.1", "localhost"), 1), (github.url, 4)):
        github.recover()
        github.requests.clear()
        github.fail("POST", "/comments", status=307, headers={"Location": address + path}, times=math.inf)

        assert failure(forge.post_comment, TARGET, "Done").status == 307
        assert len(github.requests) == requests


def test_a_page_of_html_acknowledges_no_write(forge, github, pr):
    comment_id = forge.post_comment(TARGET, "Started")
    github.fail("*", "", status=200, body=b"<html>Sign in</html>", times=math.inf)

    assert "cannot be read" in str(failure(forge.edit_comment, TARGET, comment_id, "Done"))
    assert "cannot be read" in str(failure(forge.set_status, NAME, pr.head, PENDING))


def test_a_request_that_times_out_may_still_land(forge, github, pr, monkeypatch):
    monkeypatch.setattr("bot.forges.github.rest_client._TIMEOUT_SECONDS", 1)
    with github.lock:
        assert failure(forge.post_comment, TARGET, "Done").timed_out


def test_what_is_gone_or_invalid_is_refused_with_githubs_reason(forge, pr):
    comment_id = forge.post_comment(TARGET, "Started")
    pr.delete_comment(pr.comments[0])

    errors = {
        "404 to GET /repos/org/project/pulls/2": failure(forge.pull_request, NAME, "2"),
        "404 to PATCH": failure(forge.edit_comment, TARGET, comment_id, "Done"),
        "Body cannot be blank": failure(forge.post_comment, TARGET, " "),
        "No commit found": failure(forge.set_status, NAME, "f" * 40, PENDING),
    }

    for reason, error in errors.items():
        assert reason in str(error)
        assert error.refused


def test_an_outage_is_worth_another_try(forge, github, pr):
    forge.login()
    github.__exit__()

    error = failure(forge.pull_request, NAME, "1")

    assert "no answer" in str(error)
    assert not error.permanent


def test_a_wrong_token_loses_nothing_and_is_not_shown(github, mirrors, pr):
    forge = GitHubForge(api_url=github.api_url, mirrors=mirrors, token="ghp_wrong")

    error = failure(forge.post_comment, TARGET, "Done")

    assert str(error) == "GitHub answered 401 to POST /repos/org/project/issues/1/comments: Bad credentials"
    assert not error.permanent
    assert len(github.requests) == 1


def test_no_token_reaches_the_log(app_forge, github, pr, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "github")

    app_forge.pull_request(NAME, "1")

    (token,) = github.installation_tokens
    assert "/pulls/1" in caplog.text
    assert token not in caplog.text
    assert "Bearer" not in caplog.text


def test_an_app_has_one_token_for_each_repository(app_forge, github, repo):
    others = [github.create_repository(name) for name in ("org/other", "another-org/project")]
    names = [each.full_name for each in (repo, *others)]

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda name: app_forge.can_write(name, "maintainer"), sorted(names * 2)))

    assert [len(caller.repositories) for caller in github.installation_tokens.values()] == [1, 1, 1]


def test_a_refused_installation_token_is_replaced_once(app_forge, github, pr, clock):
    app_forge.post_comment(TARGET, "One")
    clock.advance(3600)
    app_forge.post_comment(TARGET, "Two")
    assert (pr.replies, tokens_made(github)) == (["One", "Two"], 2)

    github.fail("POST", "/comments", status=401, times=math.inf)

    assert not failure(app_forge.post_comment, TARGET, "Three").permanent
    assert tokens_made(github) == 3


def test_an_installation_token_is_replaced_before_it_ends(app_forge, github, pr, clock):
    clock.advance(-58 * 60)

    app_forge.pull_request(NAME, "1")
    app_forge.pull_request(NAME, "1")

    assert tokens_made(github) == 2
    assert all(request.response.status != 401 for request in github.requests)


def test_an_app_that_is_not_installed_does_not_deny_rights(app_forge):
    assert "/repos/org/absent/installation" in str(failure(app_forge.can_write, "org/absent", "maintainer"))


def test_credentials_work_as_people_save_them(github, mirrors):
    def login(**credentials):
        return GitHubForge(api_url=github.api_url, mirrors=mirrors, **credentials).login()

    assert login(token=github.token + "\r\n", app_id="", app_key="") == github.bot_login
    for line_break in ("\r\n", "\\n"):
        key = github.app_key.replace("\n", line_break)
        assert login(app_id=github.app_id + "\n", app_key=key) == github.app_login


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "needs a token"),
        ({"app_id": "1"}, "needs a token, or both"),
        ({"token": "hidden", "app_id": "1", "app_key": "hidden"}, "not both"),
        ({"token": "hidden\nline"}, "holds a blank"),
        ({"app_id": "1", "app_key": "hidden"}, "RSA private key"),
        ({"token": "hidden", "api_url": "127.0.0.1/api/v3"}, "API URL"),
        ({"token": "hidden", "api_url": "http://user:hidden@127.0.0.1"}, "API URL"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_at_once(mirrors, settings, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        GitHubForge(**{"api_url": "http://127.0.0.1", "mirrors": mirrors, **settings})

    assert "hidden" not in str(raised.value)
