"""The pages in headless Chromium, over real HTTP."""

import os
import shutil
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from tests.bot.project import edit
from tests.bot.service_harness import REPOSITORY
from tests.bot.web.pages.scene import FAILED, FAILING, FIXED, FLAKY, MARKUP, RUNNING, SECRET, TOKEN, Scene

pytestmark = pytest.mark.slow

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@contextmanager
def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None, proxy_headers=False))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def visiting(browser, app, **options):
    with serving(app) as address, browser.new_context(base_url=address, **options) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


# A browser sees the same from either database.
scene_on_sqlite = pytest.mark.parametrize("scene", ["sqlite"], indirect=True, scope="session")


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
        "gpu-time": "/gpu-time",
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
            if "<script>planted=1</script>" in page.inner_text("main"):
                with_markup.add(name)
        assert (complaints, hosts) == ([], {"127.0.0.1"})
        assert with_markup >= {"overview", "failed", "entry", "job", "waivers", "waiver", "override"}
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


@pytest.mark.parametrize("bot", ["sqlite"], indirect=True)
def test_an_open_log_and_an_open_pipeline_follow_the_run(browser, bot, repo, executor):
    executor.hold("H100-Triton")
    repo.open_pull_request(edit("core")).comment("/bot run")
    live = Scene(bot.context.database, executor, bot.context.settings.home, bot.clock())
    log = executor.output(executor.job_of("H100-Triton-1").id) / "job.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("first\n")

    with visiting(browser, live.app()) as page:
        page.goto(live.job_path(1, "H100-Triton-1"))
        pipeline = page.context.new_page()
        pipeline.goto("/pipelines/1")
        expect(pipeline.locator(".verdict .state")).to_have_text("running")

        more = "a line\n" * 200 + f"{MARKUP}\n"
        with log.open("a") as file:
            file.write(f"{more}{SECRET}\n")
        expect(page.locator("#log")).to_contain_text("*" * len(SECRET))
        assert page.text_content("#log") == f"first\n{more}{'*' * len(SECRET)}\n"
        assert page.evaluate("[window.planted, document.images.length]") == [None, 0]
        assert page.locator("#log").evaluate("log => log.scrollTop") > 1_000

        executor.release()
        bot.settle()
        expect(page.locator("#job .state")).to_have_text("ended")
        expect(pipeline.locator(".verdict .state")).to_have_text("success")
        assert pipeline.locator("[data-refresh]").count() == 0
