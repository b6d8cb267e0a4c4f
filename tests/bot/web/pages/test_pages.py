"""What the pages say."""

import hashlib
import re
from urllib.parse import urlsplit

import pytest
from fastapi import FastAPI

from bot.store.database import Database
from bot.store.models import Change, Pause, Pipeline
from bot.web.pages import routes
from tests.bot.service_harness import REPOSITORY
from tests.bot.web.pages import scene as story
from tests.bot.web.pages.crawl import Document, crawl
from tests.bot.web.pages.fixtures import connect
from tests.bot.web.pages.scene import FAILED, FAILING, FIXED, FLAKY, MARKUP, SECRET, Scene

LISTS = ("/", "/queue", "/flakes", "/waivers", "/overrides", "/gpu-time", "/gpu-time/test", "/tests?q=a")


@pytest.fixture(scope="module")
def everything(client):
    # Entries are many and alike.
    return crawl(client, "/", follow=lambda address: "/entries" not in address or f"s/{FAILED}/" in address)


@pytest.fixture
def read(client):
    def text(path, **params):
        response = client.get(path, params=params)
        assert response.status_code == 200
        return Document(response.text).text

    return text


@pytest.fixture
def blank(tmp_path, scene):
    database = Database(f"sqlite:///{tmp_path / 'blank.db'}")
    yield Scene(database, scene.executor, tmp_path, scene.now)
    database.close()


def test_links_lead_to_every_kind_of_page_and_none_is_broken(everything):
    assert {address: a.status_code for address, a in everything.items() if a.status_code != 200} == {}
    paths = {urlsplit(address).path for address in everything}
    assert [route.path for route in routes.router.routes if not any(map(route.path_regex.match, paths))] == []


def test_nothing_that_people_wrote_becomes_markup_and_nothing_is_loaded_from_elsewhere(everything):
    pages = [Document(a.text) for a in everything.values() if "html" in a.headers["content-type"]]
    assert sum(MARKUP in page.text for page in pages) > 10
    for tag, attributes in (pair for page in pages for pair in page.tags):
        assert tag not in ("img", "style", "iframe")
        assert not [name for name in attributes if name.startswith("on") or name == "style"]
        if tag in ("script", "link"):
            assert re.fullmatch(r"[./]+static/[\w./-]+", attributes.get("src") or attributes["href"])


def test_no_answer_holds_a_secret_and_each_has_a_strict_policy(everything):
    for answer in everything.values():
        assert SECRET[-12:] not in answer.text
        assert answer.headers["content-security-policy"].startswith("default-src 'none'")
        assert "unsafe" not in answer.headers["content-security-policy"]
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert answer.headers["referrer-policy"] == "no-referrer"


def test_the_library_is_served_as_it_was_published_with_its_licence(client):
    folder = "/static/idiomorph-0.8.0"
    digest = hashlib.sha256(client.get(f"{folder}/idiomorph.min.js").content).hexdigest()
    assert digest == "4cbd535caf7663a51eda9bce6595371c384fc430d54b8d414e29a61167f19f96"
    assert client.get(f"{folder}/LICENSE").text.startswith("Zero-Clause BSD")


def test_links_keep_a_proxys_prefix(scene):
    proxy = FastAPI(openapi_url=None)
    proxy.mount("/ci", scene.app())
    answers = crawl(connect(proxy), "/ci/overrides/1", follow=lambda address: "/pipelines/" not in address)
    assert len(answers) > 20
    assert {answer.status_code for answer in answers.values()} == {200}


def test_the_overview_has_the_queue_and_the_pipelines(read):
    assert "h100 2 GPUs 2 running 1 waiting 3 blocked" in read("/")
    assert f"{FAILED} run failure {REPOSITORY}#1 maintainer" in read("/")
    assert "success" not in read("/", state="failure")


def test_a_pull_requests_page_has_its_gate_and_only_its_pipelines(read, api):
    text = read(f"/changes/{api(f'/pipelines/{FAILED}')['pipeline']['change']['id']}")
    assert f"Gate: success PR_Github #{FIXED}" in text
    assert re.findall(r"(\d) run (\w+)", text) == [(str(FIXED), "success"), (str(FAILED), "failure")]


def test_a_failed_pipeline_shows_causes_tracebacks_and_flakes(read):
    text = read(f"/pipelines/{FAILED}")
    assert text.count("Caused by this change") == text.count("Timed out") == 1
    assert f"{FAILING} H100-PyTorch-" in text
    assert f"E {MARKUP} E *** \ufffd" in text
    assert f"Passed only on a retry {FLAKY} 1 time so far" in text


def test_a_pipeline_says_what_was_reused_and_why_the_rest_ran(read):
    text = read(f"/pipelines/{FIXED}")
    assert f"From pipeline {FAILED} at" in text
    assert "lib/moe.py changed" in text
    assert f"reused from pipeline {FAILED}" in read(f"/pipelines/{FIXED}/entries", action="reused")


def test_the_timeline_places_each_job_where_it_ran(client):
    tags = Document(client.get(f"/pipelines/{FIXED}").text).tags
    bars = [(attributes["x"], attributes["width"]) for tag, attributes in tags if tag == "rect"]
    assert bars == [("0.0%", "50.0%"), ("50.0%", "50.0%"), ("50.0%", "50.0%")]


def test_a_tests_history_is_by_sm(read):
    assert "SM 90 1 flaky" in read("/test-runs", repository=REPOSITORY, test=FLAKY)
    assert "No run of this test" in read("/test-runs", repository="org/other", test=FLAKY)
    assert f"{FLAKY} {REPOSITORY} SM 90 1\u00d7 pipeline {FAILED}" in read("/flakes")


def test_overrides_show_their_debts(read):
    assert f"failure in pipeline {story.PAYING}" in read("/overrides")
    assert "due at the merge" in read("/overrides")
    assert "test_kernel.py H100-Triton failed" in read("/overrides/1")
    assert "Nothing is owed." in read("/overrides", owed=True)


def test_waivers_show_the_grid_their_age_and_their_probes(read):
    text = read("/waivers")
    assert "CPUSM 90SM 100 llama \u2013 1 waiver \u2013" in text
    assert "ready to lift @maintainer 2026-01-01, overdue 1 d ago" in text
    assert "wrong on two GPUs still fails" in text
    assert "test_wide.py" not in read("/waivers", model="llama", sm=90) + read("/waivers", ready=True)


def test_the_plots_bars_are_to_scale(client, api):
    days = [day for day in api("/gpu-time", days=7) if day["pipelines"]]
    seconds = [day[f"gpu_seconds_{kind}"] for day in days for kind in ("spent", "saved")]
    tags = Document(client.get("/gpu-time?days=7").text).tags
    heights = [
        float(attributes["height"][:-1]) for tag, attributes in tags if tag == "rect" and "y" in attributes
    ]
    assert heights == pytest.approx([heights[0] * value / seconds[0] for value in seconds], abs=0.02)
    assert 50 < max(heights) <= 100


@pytest.mark.parametrize("path", LISTS)
def test_a_new_installation_has_pages_too(blank, path):
    assert connect(blank.app()).get(path).status_code == 200


def test_a_local_run_is_named_by_its_folder_and_branch_and_a_pause_by_its_reason(blank):
    with blank.database.write() as session:
        change = Change(
            repository="/home/user/project/.git", kind="pull_request", name="topic", head="a" * 40
        )
        run = {"command": "run", "commit": "a" * 40, "base_branch": "main", "requested_by": "user"}
        url = "javascript:alert(1)"
        session.add(Pipeline(change=change, state="success", created_at=blank.now, invocation_url=url, **run))
        for platform, year in (("h100", 2028), ("b200", 2026)):
            until = blank.now.replace(year=year)
            session.add(
                Pause(platform=platform, who="user", reason=MARKUP, created_at=until, expires_at=until)
            )
    client = connect(blank.app())
    overview = Document(client.get("/").text).text
    assert "project:topic" in overview
    assert f"h100 paused idle user: {MARKUP}; ends in 365 d" in overview
    assert "b200" not in overview
    assert "waiting for stagebot run" in client.get("/changes/1").text
    assert url not in client.get("/pipelines/1").text


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/pipelines/999", 404, "no such thing"),
        ("/nowhere", 404, "Not found"),
        ("/pipelines/x", 400, "pipeline: Input should be a valid integer"),
        ("/?after=nonsense", 400, "after must be the next of an earlier page"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(client, path, status, words):
    response = client.get(path)
    assert response.status_code == status
    assert words in Document(response.text).text
