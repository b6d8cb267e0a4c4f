"""Who gets in."""

from datetime import timedelta
from urllib.parse import urljoin, urlsplit

import pytest
from fastapi import FastAPI

from bot.links import pipeline_url
from bot.settings import Settings
from bot.web.api import downloads
from bot.web.api import routes as api_routes
from bot.web.common.access import COOKIE
from bot.web.mount import mount_pages
from bot.web.pages import routes
from tests.bot.service_harness import Clock
from tests.bot.web.pages.crawl import Document, crawl
from tests.bot.web.pages.fixtures import ELSEWHERE, connect
from tests.bot.web.pages.scene import FAILED, FIXED, TOKEN

ADDRESS = "https://ci.example.org"
PRIVATE = {"public_url": ADDRESS, "page_token": TOKEN, "webhook_secret": "a-webhook-secret"}
ROUTES = [route for module in (api_routes, routes, downloads) for route in module.router.routes]


@pytest.fixture(scope="module")
def private(scene):
    return scene.app(**PRIVATE)


@pytest.fixture(scope="module")
def local(scene):
    return scene.app()


@pytest.fixture
def stranger(private):
    return connect(private, peer=ELSEWHERE, base=ADDRESS)


def key_of(pipeline, **settings):
    return urlsplit(pipeline_url(Settings(**PRIVATE | settings), pipeline)).query


def address_of(route, pipeline):
    return route.path_format.format(**dict.fromkeys(route.param_convertors, 1) | {"pipeline": pipeline})


def test_every_route_needs_the_token(stranger):
    for route in ROUTES:
        assert stranger.get(address_of(route, FAILED)).status_code == 401, route.path
    assert stranger.get("/api/v1/pipelines", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


@pytest.mark.parametrize("given", [b"Bearer wrong", b"Bearer ", b"Bearer \xe9", f"Basic {TOKEN}".encode()])
def test_a_wrong_token_is_refused(stranger, given):
    response = stranger.get("/api/v1/pipelines", headers={b"Authorization": given})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_after_ten_wrong_tokens_an_address_must_wait_and_nobody_else(scene):
    clock, app = Clock(), FastAPI()
    mount_pages(app, settings=Settings(**PRIVATE), database=scene.database, executor=None, clock=clock)
    guesser, neighbour, other = (
        connect(app, peer=peer, base=ADDRESS) for peer in ("2001:db8::1", "2001:db8::2", ELSEWHERE)
    )

    def ask(client, token):
        return client.get("/api/v1/flakes", headers={"Authorization": f"Bearer {token}"}).status_code

    assert neighbour.post("/sign-in", data={"token": TOKEN}).status_code == 303
    assert {guesser.post("/sign-in", data={"token": "wrong"}).status_code for _ in range(5)} == {401}
    assert {ask(guesser, "wrong") for _ in range(5)} == {401}

    refused = guesser.post("/sign-in", data={"token": TOKEN})
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "60")
    assert (ask(guesser, TOKEN), ask(other, TOKEN), neighbour.get("/flakes").status_code) == (429, 200, 200)
    neighbour.cookies.clear()
    assert ask(neighbour, TOKEN) == 429
    clock.advance(minutes=1)
    assert ask(guesser, TOKEN) == 200


def test_the_token_is_not_taken_from_an_address(stranger):
    assert stranger.get(f"/pipelines/{FAILED}?token={TOKEN}&key={TOKEN}").status_code == 401


@pytest.mark.parametrize(
    ("peer", "headers", "status"),
    [
        ("127.0.0.1", {}, 200),
        ("::1", {"Host": "[::1]:8000"}, 200),
        ("::ffff:127.0.0.1", {"Host": "LOCALHOST:8000"}, 200),
        ("127.0.0.1", {"Host": "127.0.0.1:8000"}, 200),
        (ELSEWHERE, {}, 403),
        (ELSEWHERE, {"X-Forwarded-For": "127.0.0.1"}, 403),
        ("127.0.0.1", {"X-Forwarded-For": "127.0.0.1"}, 403),
        ("127.0.0.1", {"X-Forwarded-Proto": "https"}, 403),
        ("127.0.0.1", {"Forwarded": f"for={ELSEWHERE}"}, 403),
        ("127.0.0.1", {"X-Real-IP": ELSEWHERE}, 403),
        ("127.0.0.1", {"Via": "1.1 proxy"}, 403),
        ("127.0.0.1", {"Host": "ci.example.org"}, 403),
        ("127.0.0.1", {"Host": "localhost.example.org"}, 403),
        ("127.0.0.1", {"Host": "127.0.0.1.example.org"}, 403),
    ],
)
def test_only_a_direct_request_from_this_machine_opens_local_runs(local, peer, headers, status):
    assert connect(local, peer=peer).get("/flakes", headers=headers).status_code == status


def test_a_proxy_that_adds_no_header_is_known_by_its_protocol(local):
    async def old_protocol(scope, receive, send):
        await local(scope | {"http_version": "1.0"}, receive, send)

    assert connect(old_protocol).get("/flakes").status_code == 403


@pytest.mark.parametrize(
    ("setting", "status"),
    [
        ({"page_token": TOKEN}, 401),
        ({"public_url": ADDRESS}, 403),
        ({"webhook_secret": "a-webhook-secret"}, 403),
        ({"repositories": "org/project"}, 403),
        ({"github_token": "a-token"}, 403),
        ({"github_app_id": "1"}, 403),
    ],
)
def test_loopback_gets_no_trust_from_a_shared_service(scene, setting, status):
    client = connect(scene.app(**setting))
    assert {client.get(path).status_code for path in ("/", "/api/v1/pipelines")} == {status}


@pytest.mark.parametrize("token", [None, "  "])
def test_without_a_token_nobody_else_gets_in_and_the_page_names_the_settings(scene, token):
    client = connect(scene.app(page_token=token), peer=ELSEWHERE)
    response = client.get(f"/pipelines/{FAILED}?key=x", headers={"Authorization": "Bearer  "})
    assert response.status_code == 403
    assert "STAGEBOT_PAGE_TOKEN" in response.text
    assert client.post("/sign-in", data={"token": token or ""}).status_code == 401


def test_public_pages_are_open_and_their_links_unsigned(scene):
    assert connect(scene.app(**PRIVATE, public_pages=True), peer=ELSEWHERE).get("/").status_code == 200
    assert key_of(FAILED, public_pages=True) == ""


def test_signing_in_returns_to_the_page_with_a_cookie_that_is_not_the_token(stranger):
    form = {a.get("name"): a.get("value") for _, a in Document(stranger.get("/?state=failure").text).tags}
    assert stranger.post("/sign-in", data={"token": "wrong", "back": form["back"]}).status_code == 401
    response = stranger.post("/sign-in", data={"token": f" {TOKEN}\n", "back": form["back"]})

    assert urljoin(f"{ADDRESS}/sign-in", response.headers["location"]) == f"{ADDRESS}/?state=failure"
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(response.headers["set-cookie"].split("; "))
    assert TOKEN not in str(response.headers.raw)
    assert stranger.get("/").status_code == 200


@pytest.mark.parametrize("back", ["//example.net/", "https://example.net", "\\\\example.net", "a\r\nb: c"])
def test_signing_in_never_leads_to_another_host(stranger, back):
    location = stranger.post("/sign-in", data={"token": TOKEN, "back": back}).headers["location"]
    assert urlsplit(urljoin(ADDRESS, location)).netloc == "ci.example.org"
    assert not set(location) & set("\\\r\n")


def test_a_huge_form_is_refused(stranger):
    assert stranger.post("/sign-in", data={"token": "x" * 40_000}).status_code == 413


def test_a_session_ends_with_time_or_a_new_token_and_cannot_be_extended(scene, stranger):
    cookie = stranger.post("/sign-in", data={"token": TOKEN}).cookies[COOKIE]

    def status(cookie, **settings):
        client = connect(scene.app(**PRIVATE | settings))
        return client.get("/flakes", headers={"Cookie": f"{COOKIE}={cookie}"}).status_code

    assert status(cookie, clock=lambda: scene.now + timedelta(days=29)) == 200
    assert status(cookie, clock=lambda: scene.now + timedelta(days=31)) == 401
    assert status(cookie, page_token="another-token") == 401
    assert status(f"9{cookie}") == 401


def test_a_signed_link_opens_all_of_its_pipeline_and_offers_nothing_else(stranger):
    # The one link without the key is "Sign in".
    answers = crawl(
        stranger, pipeline_url(Settings(**PRIVATE), FAILED), follow=lambda a: "key=" in a or "/static/" in a
    )
    pages = [Document(answer.text) for answer in answers.values() if "html" in answer.headers["content-type"]]
    for page in pages:
        own = [link for link in page.links if link.startswith(".") and "static/" not in link]
        assert sum("key=" not in link for link in own) == 1
    assert {answer.status_code for answer in answers.values()} == {200}
    assert {"log.txt", "junit.xml", "x.whl"} <= {urlsplit(a).path.rpartition("/")[2] for a in answers}


def test_a_signed_link_opens_nothing_else(stranger):
    for route in ROUTES:
        response = stranger.get(f"{address_of(route, FIXED)}?{key_of(FAILED)}&pipeline={FAILED}")
        assert response.status_code == 401, route.path
    assert stranger.get(f"/pipelines/{FAILED}?{key_of(FAILED, page_token='another')}").status_code == 401
    assert stranger.get(f"/pipelines/{FAILED}?key=\u00e9").status_code == 401


def test_another_pipelines_job_or_entry_is_not_found_under_a_signed_one(scene, stranger, api):
    job = scene.job(FIXED, "CPU-Build")
    entry = api(f"/pipelines/{FIXED}/entries")["items"][0]["id"]
    for route in ROUTES:
        if {"job", "entry"} & {*route.param_convertors}:
            values = {"job": job, "entry": entry, "name": "dist/x.whl"}
            for pipeline, status in ((FIXED, 200), (FAILED, 404)):
                address = route.path_format.format(pipeline=pipeline, **values)
                assert stranger.get(f"{address}?{key_of(pipeline)}").status_code == status, address
