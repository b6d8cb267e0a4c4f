import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bot.web.app import create_app
from bot.web.webhook import Webhook, is_signed
from tests.bot.web.conftest import SECRET
from tests.fakes.github import signature

PUSH = json.dumps({"ref": "refs/heads/main", "repository": {"full_name": "org/project"}}).encode()
LIMIT = 25 * 1024 * 1024


def test_githubs_test_vector_is_signed():
    digest = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"

    assert is_signed(SECRET, b"Hello, World!", digest)
    assert not is_signed(SECRET, b"Hello, World?", digest)
    assert signature(SECRET, b"Hello, World!") == digest


@pytest.mark.parametrize(
    "wrong",
    [
        None,
        "",
        "sha256=",
        "sha256=é",
        signature("other", PUSH),
        signature(SECRET, b"{}"),
        signature(SECRET, PUSH)[7:],
    ],
)
def test_a_missing_or_wrong_signature_is_refused(site, wrong):
    assert site.post(PUSH, x_hub_signature_256=wrong)[0] == 401
    assert site.events == []


@pytest.mark.parametrize("secret", ["", " \n"])
def test_there_is_no_app_without_a_secret(secret):
    with pytest.raises(ValueError, match="secret is empty"):
        create_app(webhook=Webhook(secret, lambda *_: None), healthy=lambda: True)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(b"", "Invalid JSON", id="empty"),
        pytest.param(PUSH[:-1], "Invalid JSON", id="cut short"),
        pytest.param(b"[]", "should be an object", id="a list"),
        pytest.param(b'{"ref": "\xff"}', "Invalid JSON", id="not UTF-8"),
        pytest.param(PUSH.replace(b"main", b"\\ud800"), "Invalid JSON", id="lone surrogate"),
        pytest.param(b'{"a":' * 100_000 + b"1" + b"}" * 100_000, "recursion limit", id="deep"),
        pytest.param(b"payload=" + b"[" * 100_000, "recursion limit", id="deep form"),
        pytest.param(b'{"a": ' + b"9" * 100_000 + b"}", "out of range", id="long number"),
        pytest.param(b"payload=", "Invalid JSON", id="empty form"),
        pytest.param(b"payload=%ff", "not UTF-8", id="form not UTF-8"),
        pytest.param(b"payload={}" + b"&a=1" * 100, "too many fields", id="many fields"),
        pytest.param(b"{}", "repository: Field required", id="no repository"),
        pytest.param(PUSH.replace(b"org/", b"../"), "repository.full_name", id="a path as name"),
    ],
)
def test_a_malformed_body_is_refused_with_its_cause(site, body, cause):
    status, answer = site.post(body)

    assert status == 400
    assert cause in answer["detail"]
    assert site.events == []


def test_a_webhook_must_name_its_event(site):
    assert site.post(PUSH, event=None) == (400, {"detail": "X-GitHub-Event is missing"})


def test_a_body_at_the_limit_is_taken(site):
    assert site.post(PUSH.ljust(LIMIT))[0] == 202


def test_a_body_declared_too_large_is_refused_unread(site):
    assert site.request("POST", "/webhook", headers={"Content-Length": str(LIMIT + 1)})[0] == 413


def test_an_endless_body_is_refused_while_it_streams(site):
    with closing(site.connect()) as connection:
        connection.putrequest("POST", "/webhook")
        connection.putheader("Transfer-Encoding", "chunked")
        connection.endheaders()
        connection.send(b"%x\r\n" % (LIMIT + 1) + bytes(LIMIT + 1))

        assert connection.getresponse().status == 413


def test_the_answer_waits_for_the_inbox_but_other_requests_do_not(site):
    storing, stored = threading.Event(), threading.Event()
    site.accept = lambda event, delivery_id: storing.set() or stored.wait(60)

    # More than FastAPI has threads.
    with ThreadPoolExecutor(50) as pool:
        answers = [pool.submit(site.post, PUSH) for _ in range(50)]
        assert storing.wait(60)
        assert site.request("GET", "/healthz")[0] == 200
        assert not any(answer.done() for answer in answers)
        stored.set()

        assert [answer.result() for answer in answers] == [(202, {"accepted": True})] * 50


def test_an_event_that_the_inbox_drops_is_still_acknowledged(site):
    site.accept = lambda event, delivery_id: False

    assert site.post(PUSH) == (200, {"accepted": False})


def test_an_event_that_cannot_be_stored_is_not_acknowledged(site):
    def accept(event, delivery_id):
        raise OSError("the disk is full")

    site.accept = accept

    assert site.post(PUSH) == (503, {"detail": "the event could not be stored"})


def test_an_unusable_delivery_id_is_replaced_by_one_of_the_body(site):
    site.post(PUSH, x_github_delivery=None)
    site.post(PUSH, x_github_delivery="x" * 5000)
    site.post(PUSH.replace(b"main", b"next"), x_github_delivery=None)

    first, again, other = site.delivery_ids
    assert first == again != other


def test_health_is_the_services(site):
    assert site.request("GET", "/healthz") == (200, {"healthy": True})
    site.healthy = False
    assert site.request("GET", "/healthz") == (503, {"healthy": False})


@pytest.mark.parametrize("path", ["/docs", "/redoc"])
def test_no_page_loads_scripts_from_elsewhere(site, path):
    assert site.request("GET", path)[0] == 404
