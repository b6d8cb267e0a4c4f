import copy
import json
import random
from datetime import UTC

import pytest

from bot.forges.base import CommentEvent, PullRequestEvent, PushEvent
from bot.forges.github.webhook_parsing import MalformedWebhook, parse_event
from bot.forges.markers import new_marker

NAME = "org/project"


@pytest.mark.parametrize("form_encoded", [False, True])
def test_a_comment_arrives_whole(site, github, repo, form_encoded):
    github.form_encoded = form_encoded
    text = '/bot skip --comment "a+b & c=100% 🚀"\r\npayload=x'

    comment = repo.open_pull_request().comment(text, author="outsider")

    assert site.events[-1] == CommentEvent(
        repository=NAME,
        number="1",
        comment_id=str(comment.id),
        author="outsider",
        body=text,
        created_at=comment.created_at,
        url=f"{github.url}/Org/Project/pull/1#issuecomment-{comment.id}",
    )
    assert site.delivery_ids[-1] == github.deliveries[-1].id


def test_each_change_of_head_base_or_state_is_an_event(site, repo):
    repo.push("release/1", {})
    pr = repo.open_pull_request({"a": "1"}, author="outsider")
    first = pr.head
    second = pr.push({"a": "2"})
    pr.retarget("release/1")
    pr.close()
    pr.reopen()
    pr.merge()

    pushed, *changes, merged = site.events
    assert pushed == merged == PushEvent(repository=NAME, branch="release/1", default_branch="main")
    assert [change.head for change in changes] == [first] + [second] * 5
    assert changes[-1] == PullRequestEvent(repository=NAME, number="1", head=second, updated_at=pr.updated_at)


def test_everything_else_is_acknowledged_and_ignored(site, github, repo):
    repo.push("old", {})
    pr = repo.open_pull_request()
    reply = pr.comment(f"Started\n\n{new_marker()}", author=github.bot_login)
    site.events.clear()
    sent = len(github.deliveries)

    pr.edit_comment(reply, f"Try /bot run\n\n{new_marker()}")
    pr.comment("/bot run", author=None)
    repo.comment_on_new_issue("/bot run")
    pr.retitle("A better title")
    repo.tag("v1", repo.tip())
    repo.delete_branch("old")

    assert len(github.deliveries) == sent + 6
    assert site.post({"zen": "Hello"}, "ping") == (200, {"accepted": False})
    assert site.post({"action": "labeled"}, "pull_request") == (200, {"accepted": False})
    assert site.events == []


def test_a_time_in_another_zone_becomes_utc(site, github, repo):
    repo.open_pull_request()
    payload = github.deliveries[-1].payload
    payload["pull_request"]["updated_at"] = "2026-01-01T09:00:00+09:00"

    site.post(payload, "pull_request")

    assert site.events[-1].updated_at.isoformat() == "2026-01-01T00:00:00+00:00"
    assert site.events[-1].updated_at.tzinfo is UTC


def test_a_payload_with_any_wrong_field_is_read_or_refused(github, repo):
    repo.open_pull_request().comment("/bot run")
    wrong = [
        None,
        True,
        -1,
        2**70,
        1.5,
        "",
        "\0",
        "\ud800",
        "0001-01-01T00:00:00+23:00",
        [],
        [[]],
        {},
        {"a": None},
    ]
    fields = (
        "action changes repository full_name ref deleted issue pull_request number head base sha comment id"
    )
    fields += " body user login type created_at updated_at html_url"
    generator = random.Random(0)
    refused = 0

    for delivery in github.deliveries * 200:
        holder = payload = copy.copy(delivery.payload)
        while True:
            key = generator.choice([name for name in fields.split() if name in holder])
            if not isinstance(holder[key], dict) or generator.random() < 0.2:
                break
            holder[key] = holder = copy.copy(holder[key])
            if not set(fields.split()) & set(holder):
                break
        holder[key] = generator.choice(wrong)
        try:
            event = parse_event(delivery.event, json.dumps(payload).encode())
        except MalformedWebhook:
            refused += 1
        else:
            assert event is None or event.repository == NAME

    assert 100 < refused < 600
