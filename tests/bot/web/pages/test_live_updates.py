"""In Chromium: open pages follow a run, keep what the reader is doing, and say when they cannot."""

import pytest
from playwright.sync_api import expect

from pipelines.worker.protocol.spec_and_report import LOG_FILE, EntryReport, TestReport
from tests.bot.project import edit
from tests.bot.web.pages.browsing import bot_on_sqlite, scene_on_sqlite
from tests.bot.web.pages.scene import MARKUP, RUNNING, SECRET, TOKEN

pytestmark = pytest.mark.slow

SELECTION = "getSelection().toString()"


@bot_on_sqlite
def test_an_update_keeps_the_focus_the_selection_the_scroll_and_what_is_folded(
    pr, bot, live, executor, readers
):
    def failure(spec, entry):
        details = "".join(f"line {number}\n" for number in range(200))
        tests = [
            TestReport(id=f"{entry.text}::{name}", outcome="failed", message=name, details=details)
            for name in ("test_first", "test_second")
        ]
        return EntryReport(entry=entry.text, outcome="failed", message="test_first", tests=tuple(tests))

    executor.outcomes |= {"test_kernel.py": failure, "test_core.py": "failed"}
    executor.hold("CPU-PyTorch")
    executor.hold("H100-PyTorch")
    pr.comment("/bot run --disable-fail-fast")
    both = readers(live.app(), hurry=True)
    for reader in both:
        page = reader.page
        reader.open("/pipelines/1")
        first, second = page.locator("#failures summary").all()
        reader.press(first)
        reader.press(second)
        traceback = page.locator(".traceback").last
        reader.reach(traceback)
        traceback.evaluate("element => element.scrollTop = -500")
        page.locator(".message").last.evaluate("element => getSelection().selectAllChildren(element)")

    # The new failure is listed above the others.
    executor.release()
    bot.settle()
    for reader in both:
        page = reader.page
        expect(page.locator(".verdict .state")).to_have_text("failure")
        assert reader.texts(".message") == ["AssertionError: it broke", "test_first", "test_second"]
        assert page.title().startswith("Pipeline 1: failure")
        first, second = page.locator(".traceback").all()
        expect(first).to_be_hidden()
        expect(second).to_be_focused()
        assert (second.evaluate("element => element.scrollTop"), page.evaluate(SELECTION)) == (
            -500,
            "test_second",
        )


@bot_on_sqlite
@pytest.mark.parametrize(("path", "link"), [("/", "1"), ("/queue", "pipeline 1")])
def test_a_list_updates_while_a_link_has_the_focus(repo, live, executor, readers, path, link):
    executor.room = 0
    repo.open_pull_request(edit("core")).comment("/bot run")
    both = readers(live.app(), hurry=True)
    for reader in both:
        reader.open(path)
        reader.reach(reader.link(link).first)
    rows = both[0].page.locator("tbody tr").count()
    repo.open_pull_request(edit("moe")).comment("/bot run --high-priority")
    for reader in both:
        expect(reader.page.locator("tbody tr")).to_have_count(2 * rows)
        expect(reader.link(link).first).to_be_focused()


@bot_on_sqlite
def test_a_jobs_page_and_its_log_follow_the_run(pr, bot, live, executor, readers):
    executor.room = 0
    executor.hold("H100-Triton")
    pr.comment("/bot run")
    both = readers(live.app(), hurry=True)
    for reader in both:
        reader.open(live.job_path(1, "H100-Triton-1"))
        assert reader.texts(".verdict") == ["blocked"]

    executor.room = 10
    bot.settle()
    log = executor.output(executor.job_of("H100-Triton-1").id) / LOG_FILE
    log.parent.mkdir(parents=True, exist_ok=True)
    lines = "a line\n" * 200 + f"{MARKUP}\n"
    log.write_text(f"{lines}{SECRET}\n")
    for reader in both:
        page = reader.page
        expect(page.locator(".verdict .state")).to_have_text("running")
        expect(page.locator("#log")).to_contain_text("*" * len(SECRET))
        assert page.evaluate("[window.planted, document.images.length]") == [None, 0]
        assert page.locator("#log").evaluate("log => log.scrollTop") > 1_000
        reader.reach(page.locator("#log"))
        page.locator("#log").evaluate("log => log.scrollTop = 100")

    with log.open("a") as file:
        file.write("the end\n")
    executor.release()
    bot.settle()
    for reader in both:
        shown = reader.page.locator("#log:not([data-follow])")
        expect(reader.page.locator(".verdict .state")).to_have_text("passed")
        assert shown.text_content() == f"{lines}{'*' * len(SECRET)}\nthe end\n"
        expect(shown).to_be_focused()
        assert shown.evaluate("log => log.scrollTop") == 100


@bot_on_sqlite
def test_the_final_log_replaces_a_console_that_ends_with_it(pr, bot, live, executor, readers):
    executor.hold("H100-Triton")
    pr.comment("/bot run")
    log = executor.output(executor.job_of("H100-Triton-1").id) / LOG_FILE
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("+ mkdir bundle\nall done\n")
    both = readers(live.app(), hurry=True)
    for reader in both:
        reader.open(live.job_path(1, "H100-Triton-1"))
        expect(reader.page.locator("#log[data-follow]")).to_contain_text("mkdir")

    log.write_text("all done\n")
    executor.release()
    bot.settle()
    for reader in both:
        assert reader.page.locator("#log:not([data-follow])").text_content() == "all done\n"


@bot_on_sqlite
def test_the_entries_update(pr, bot, live, executor, readers):
    executor.hold("H100-Triton")
    pr.comment("/bot run")
    both = readers(live.app(), hurry=True)
    for reader in both:
        reader.open("/pipelines/1/entries?stage=H100-Triton-1")
        assert reader.texts("tbody .state") == ["no result"]
        reader.reach(reader.link("log"))
    executor.release()
    bot.settle()
    for reader in both:
        expect(reader.page.locator("tbody .state")).to_have_text("passed")
        expect(reader.link("log")).to_be_focused()


@scene_on_sqlite
def test_a_page_says_when_it_cannot_update_and_recovers(scene, readers):
    for reader in readers(scene.app(page_token=TOKEN), hurry=True):
        page, notice = reader.page, reader.page.get_by_role("status")
        reader.open(f"/pipelines/{RUNNING}")
        reader.submit(page.locator("#token"), TOKEN)
        page.keyboard.press("End")
        page.context.set_offline(True)
        expect(notice).to_contain_text("The connection is lost")
        expect(notice).to_be_in_viewport()
        page.context.set_offline(False)
        expect(notice).to_be_empty()
        page.context.clear_cookies()
        expect(notice).to_contain_text("You are signed out")
