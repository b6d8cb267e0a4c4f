"""In Chromium: someone on duty finds tests, waivers and jobs, and a lead sees where GPU time goes."""

import pytest
from playwright.sync_api import expect

from tests.bot.project import FILES, WAIVERS, edit
from tests.bot.service_harness import REPOSITORY
from tests.bot.web.pages.browsing import bot_on_sqlite, scene_on_sqlite
from tests.bot.web.pages.scene import FAILED, FLAKY

pytestmark = pytest.mark.slow


@scene_on_sqlite
def test_the_search_box_finds_a_test_by_parts_of_its_name(scene, readers):
    for reader in readers(scene.app()):
        box = reader.page.get_by_role("searchbox")
        reader.open(f"/pipelines/{FAILED}/entries")
        reader.submit(box, "SAMPL llama")
        assert reader.texts("tbody .line") == [FLAKY]
        expect(box).to_have_value("SAMPL llama")
        reader.follow(reader.link(FLAKY))
        assert reader.texts("h1") == [FLAKY]
        reader.submit(box, "no_such_test")
        expect(reader.page.locator(".empty")).to_contain_text("No test")


@scene_on_sqlite
def test_waivers_are_filtered_by_sm_and_as_overdue_or_ready_to_lift(scene, readers):
    llama, wide = "full:sm90/test_llama.py::test_it", "test_wide.py"
    for reader in readers(scene.app()):
        reader.open("/waivers")
        reader.submit(reader.page.get_by_label("SM"), "121")
        assert reader.texts("tbody .line code") == [wide]
        reader.follow(reader.link("0 overdue"))
        assert reader.texts("tbody .line code") == []
        reader.submit(reader.page.get_by_label("SM"), "90")
        assert reader.texts("tbody .line code") == [llama]
        reader.follow(reader.link("All 2"))
        assert reader.texts("tbody .line code") == [llama, wide]
        reader.follow(reader.link("1 ready to lift"))
        assert reader.texts("tbody .line code") == [llama]


@bot_on_sqlite
def test_a_lower_case_marker_shows_its_reason_once(github, bot, live, readers):
    bot.configure(post_merge_branches="main")
    repo = github.create_repository(REPOSITORY, FILES | {WAIVERS: "test_wide.py xfail (wrong scale)\n"})
    repo.push("main", edit("core"))
    for reader in readers(live.app()):
        reader.open("/waivers")
        assert reader.texts("tbody .line") == ["test_wide.py XFAIL wrong scale"]


@bot_on_sqlite
def test_the_queue_is_in_the_order_in_which_jobs_then_run(repo, bot, live, executor, readers):
    executor.room = 0
    for number, flags in enumerate(("", "", "--high-priority")):
        repo.open_pull_request(edit("core", number)).comment(f"/bot run {flags}")
    for reader in readers(live.app()):
        reader.open("/")
        reader.follow(reader.page.locator(".card", has_text="cpu"))
        waiting = [row.get_attribute("id")[4:] for row in reader.page.locator("tr:has(.pending)").all()]
        rows = reader.texts("tbody tr")
        assert rows[0].startswith("CPU-Build high priority waiting pipeline 3")
        assert rows[3].startswith("CPU-Sanity high priority blocked pipeline 3")

    executor.hold()
    executor.room = 3
    bot.settle()
    assert list(executor.specs) == waiting


@bot_on_sqlite
def test_passed_lists_neither_kills_nor_skips(pr, live, readers):
    for command in ("run", "kill", 'skip --comment "in a hurry"'):
        pr.comment(f"/bot {command}")
    for reader in readers(live.app()):
        reader.open("/")
        assert reader.texts("tbody .state") == ["override", "killed", "success"]
        reader.follow(reader.link("Passed"))
        assert reader.texts("tbody td:first-child") == ["1 run"]


@scene_on_sqlite
def test_each_plot_of_gpu_time_leads_to_its_rows(scene, api, readers):
    for reader in readers(scene.app()):
        page = reader.page
        for kind in ("stage", "platform", "test", "change", "wait", "retry", "file"):
            reader.open("/gpu-time?days=7")
            largest = api(f"/gpu-time/{kind}", days=7)["items"][0]
            bar = page.locator(f"#{kind} li a").first
            name = bar.locator(".subject").inner_text()
            assert bar.locator("rect").get_attribute("width") == ("100.0%" if largest["seconds"] else "0.0%")
            # Tabbing through all the plots each time would only be slow.
            page.locator(f"#{kind} h2").click()
            reader.follow(bar)
            assert reader.texts("h1") == [name]
            jobs = api(f"/gpu-time/{kind}/{largest['id']}", days=7)["jobs"]["items"]
            assert reader.texts("tbody .line a") == [share["job"]["stage"] for share in jobs] != []
        reader.follow(page.locator("tbody .line a").first)
        assert page.locator("#log").is_visible()

        reader.open("/gpu-time?days=7")
        day = api("/gpu-time", days=2)[0]
        if reader.by_keyboard:
            reader.press(page.locator("summary"))
        reader.follow(reader.link(day["day"]) if reader.by_keyboard else page.locator(".plot a .spent").first)
        assert len(reader.texts("tbody tr")) == day["pipelines"]
