"""What holds for every page in headless Chromium, over real HTTP."""

import pytest
from playwright.sync_api import expect

from tests.bot.service_harness import REPOSITORY
from tests.bot.web.pages.browsing import DESKTOP, PHONE, scene_on_sqlite, visiting
from tests.bot.web.pages.scene import FAILED, FAILING, FIXED, FLAKY, MARKUP, RUNNING, TOKEN

pytestmark = pytest.mark.slow


def tour(scene, api):
    """Name a page of each kind."""
    entry = api(f"/pipelines/{FAILED}/failures")["items"][0]["failures"][0]
    return {
        "overview": "/",
        "queue": "/queue",
        "change": f"/changes/{api(f'/pipelines/{FAILED}')['pipeline']['change']['id']}",
        "failed": f"/pipelines/{FAILED}",
        "fixed": f"/pipelines/{FIXED}",
        "running": f"/pipelines/{RUNNING}",
        "entries": f"/pipelines/{FIXED}/entries",
        "entry": f"/pipelines/{FAILED}/entries/{entry['entry']}",
        "job": scene.job_path(FAILED, "CPU-Build"),
        "test": f"/test-runs?repository={REPOSITORY}&test={FLAKY}",
        "flakes": "/flakes",
        "waivers": "/waivers",
        "waiver": "/waivers/1",
        "overrides": "/overrides",
        "override": "/overrides/1",
        "search": "/tests?q=test",
        "gpu-time": "/gpu-time",
        "gpu-time-by": "/gpu-time/stage",
        "gpu-time-of": f"/gpu-time/stage/{api('/gpu-time/stage')['items'][0]['id']}",
    }


@scene_on_sqlite
@pytest.mark.parametrize(("scheme", "viewport"), [("light", DESKTOP), ("dark", PHONE)])
def test_every_page_fits_loads_cleanly_and_shows_markup_as_text(browser, scene, api, scheme, viewport):
    with visiting(browser, scene.app(), color_scheme=scheme, viewport=viewport) as page:
        complaints, hosts, with_markup = [], set(), set()
        # Chromium reports here whatever the content security policy blocks.
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("request", lambda request: hosts.add(request.url.split("/")[2].split(":")[0]))
        for name, path in tour(scene, api).items():
            assert page.goto(path).ok
            assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], name
            assert page.evaluate("[window.planted, document.images.length]") == [None, 0], name
            assert page.get_by_role("searchbox", name="Find a test").is_visible(), name
            if "<script>planted=1</script>" in page.inner_text("main"):
                with_markup.add(name)
        assert (complaints, hosts) == ([], {"127.0.0.1"})
        assert with_markup >= {
            "overview",
            "failed",
            "entry",
            "job",
            "waivers",
            "waiver",
            "override",
            "search",
        }
        red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        assert (int(red) < 128) == (scheme == "dark")


@scene_on_sqlite
def test_a_failure_leads_to_its_history_and_its_log_without_scripts(browser, scene):
    with visiting(browser, scene.app(), java_script_enabled=False) as page:
        page.goto(f"/pipelines/{FAILED}")
        page.locator("#failures").get_by_role("link", name=FAILING).click()
        expect(page.locator("h1")).to_have_text(FAILING)
        page.get_by_role("link", name="log", exact=True).click()
        expect(page.locator("#log")).to_contain_text(f"FAILED {MARKUP}")
        page.get_by_role("link", name="Whole log").click()
        expect(page.locator("pre")).to_contain_text(MARKUP)
        assert page.locator("img, script").count() == 0
        page.go_back()
        with page.expect_download() as download:
            page.get_by_role("link", name="JUnit").click()
        assert download.value.suggested_filename.startswith("H100-PyTorch-")


@scene_on_sqlite
def test_signing_in_leaves_the_token_nowhere(browser, scene):
    app = scene.app(page_token=TOKEN, public_url="http://127.0.0.1")
    with visiting(browser, app) as page:
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        assert page.goto(f"/pipelines/{FAILED}/entries?action=run").status == 401
        page.fill("#token", TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator(".tabs [aria-current]")).to_have_text("Run")
        assert page.goto("/api/v1/flakes").ok
        assert TOKEN not in str([addresses, page.context.cookies()])
