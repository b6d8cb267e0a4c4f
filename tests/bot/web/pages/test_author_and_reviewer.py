"""In Chromium: an author goes from a failure to its fix, and a reviewer checks what a green gate rests on."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from bot.cli import invalidate
from bot.links import pipeline_url
from bot.settings import Settings
from pipelines.worker.protocol.spec_and_report import LOG_FILE, EntryReport, TestReport
from tests.bot.project import FILES, H100_LIST, STAGES, TABLE, edit, h100_list
from tests.bot.service_harness import REPOSITORY
from tests.bot.web.pages.browsing import bot_on_sqlite, scene_on_sqlite
from tests.bot.web.pages.scene import FAILED, FIXED, TOKEN

pytestmark = pytest.mark.slow

PRIVATE = {"page_token": TOKEN, "public_url": "http://127.0.0.1"}


def signed(pipeline):
    link = urlsplit(pipeline_url(Settings(**PRIVATE), pipeline))
    return f"{link.path}?{link.query}"


def failing(names, message):
    def report(spec, entry):
        fields = {"outcome": "failed", "message": message, "path": "lib/core.py", "line": 12}
        tests = tuple(TestReport(id=f"{entry.text}::{name}", **fields) for name in names)
        return EntryReport(entry=entry.text, outcome="failed", message=message, tests=tests)

    return report


@bot_on_sqlite
def test_an_author_copies_the_command_the_advice_and_the_waiver_and_opens_the_rest(
    pr, live, executor, readers
):
    executor.outcomes["test_moe.py"] = failing(
        [f"test_route[{n}]" for n in range(24)], "ValueError: no expert"
    )
    executor.outcomes["test_core.py"] = executor.base_outcomes["test_core.py"] = failing(
        ["test_it"], "OSError"
    )
    pr.comment("/bot run --disable-fail-fast")

    for reader in readers(live.app(**PRIVATE)):
        page = reader.page
        reader.open(signed(1))
        if reader.by_keyboard:
            # As over plain HTTP.
            page.evaluate("navigator.clipboard.writeText = undefined")
        copied = []
        for button in page.locator("#failures .copy").all():
            page.evaluate("getSelection().removeAllRanges()")
            reader.press(button)
            page.wait_for_function(
                "async last => ![last, ''].includes(await navigator.clipboard.readText())",
                arg=(copied or [""])[-1],
            )
            copied.append(page.evaluate("navigator.clipboard.readText()"))
        own_advice, own_command, base_advice, base_command, waiver = copied
        assert "fix it here" in own_advice and "it is not yours" in base_advice
        assert own_command.startswith("stagebot run --stage-list H100-PyTorch")
        assert waiver == "full:CPU/test_core.py::test_it SKIP (fails on base in pipeline 1)"
        for text in (own_advice, own_command, base_command, waiver):
            assert text in pr.replies[-1]

        assert reader.texts("#failures .place")[0] == "lib/core.py:12"
        last = page.get_by_text("test_moe.py::test_route[23]")
        expect(last).to_be_hidden()
        reader.press(page.get_by_text("And 16 more like these"))
        expect(last).to_be_visible()
        reader.check_width()


@scene_on_sqlite
def test_a_failed_jobs_page_says_what_failed(scene, readers):
    for reader in readers(scene.app()):
        reader.open(f"/pipelines/{FAILED}")
        reader.follow(reader.link("log", "#failures").first)
        assert reader.texts(".verdict") == ["failed 1 entry failed."]
        expect(reader.page.locator("#job .group")).to_contain_text("test_moe.py::test_route[plain]")


@scene_on_sqlite
def test_a_reused_result_leads_in_one_step_to_the_log_that_ran_it_with_a_signed_link(scene, api, readers):
    entry = api(f"/pipelines/{FIXED}/entries", action="reused")["items"][0]
    job, key = scene.job(FAILED, entry["stage"]), signed(FIXED).partition("?")[2]
    starts = [
        ("", "tr:has-text('{stage}')", f"log from pipeline {FAILED}"),
        ("/entries", "#row-{id}", "log"),
        ("/entries/{id}", "main", "The log of the job that ran it"),
    ]
    for reader in readers(scene.app(**PRIVATE)):
        for path, within, name in starts:
            reader.open(f"/pipelines/{FIXED}{path.format(**entry)}?{key}")
            reader.follow(reader.link(name, within.format(**entry)))
            assert urlsplit(reader.page.url).path == f"/pipelines/{FIXED}/jobs/{job}"
            assert f"Reused from pipeline {FAILED}" in reader.texts(".facts")[0]
            expect(reader.page.locator("#log")).to_contain_text("collected 4 items")


@bot_on_sqlite
@pytest.mark.parametrize("stop", ["kill", "fail-fast"])
def test_a_pass_from_a_stopped_job_shows_in_the_pipeline_that_it_is_reused_from(
    github, bot, live, executor, readers, stop
):
    files = FILES | {
        TABLE: STAGES.replace(", shards: 2", ""),
        H100_LIST: h100_list("test_llama.py", "test_moe.py"),
    }
    pr = github.create_repository(REPOSITORY, files).open_pull_request(edit("core"))
    executor.hold("H100")
    pr.comment("/bot run --add-multi-gpu-test")
    job = executor.job_of("H100-PyTorch-1")
    executor.prove_first_entry("H100-PyTorch-1")
    (executor.output(job.id) / LOG_FILE).write_text("it really ran\n")
    executor.release()
    executor.hold("H100-PyTorch")
    if stop == "kill":
        executor.hold("H100")
        pr.comment("/bot kill")
    else:
        executor.outcomes["test_kernel.py"] = ["failed", "passed"]
        bot.settle()
    executor.release()
    pr.comment("/bot run")
    again, passed = 3 if stop == "kill" else 2, job.entries[0].text

    for reader in readers(live.app()):
        reader.open(f"/pipelines/{again}/entries?stage=H100-PyTorch-1")
        reader.follow(reader.link("pipeline 1", f"tr:has-text('{passed}')"))
        assert "aborted 1 passed, 1 without a result" in reader.texts("tr:has-text('H100-PyTorch-1')")[0]
        never_started = "aborted" if stop == "kill" else "not run"
        assert f"{never_started} 1 without a result" in reader.texts("#stages tr:has-text('DGX')")[0]
        reader.follow(reader.link("H100-PyTorch-1", "#stages"))
        assert reader.texts("tbody .state") == ["passed", "no result"]
        reader.follow(reader.link(passed))
        assert reader.texts("tbody tr")[0].startswith(f"passed {passed}::test_it")
        reader.follow(reader.link("Log"))
        assert reader.texts(".verdict, #log") == ["stopped 1 entry passed.", "it really ran"]


@bot_on_sqlite
def test_an_open_page_loses_its_green_banner_when_a_result_is_voided(pr, bot, live, readers):
    pr.comment("/bot run")
    both = readers(live.app(**PRIVATE), hurry=True)
    for reader in both:
        reader.open(signed(1))
        expect(reader.page.locator(".verdict.success")).to_contain_text("Gate: success")

    invalidate.main(["--platform", "h100", "--comment", "a bad driver"])
    bot.settle()
    for reader in both:
        expect(reader.page.locator(".verdict.pending")).to_contain_text(
            f"Gate: pending {pr.status.description}"
        )
        assert reader.page.locator(".verdict.success").count() == 0
        stages = "H100-PyTorch-1, H100-PyTorch-2, H100-Triton-1"
        assert reader.texts("#verdict p")[-1] == f"3 results voided in {stages}: a bad driver"
        reader.follow(reader.link("3 results voided"))
        assert sorted(reader.texts("tbody .line")) == ["test_kernel.py", "test_llama.py", "test_moe.py"]

    pr.comment("/bot run")
    for reader in both:
        reader.open(signed(1))
        assert reader.texts(".verdict.pending .state") == ["voided"]
        assert "gate is now success, from pipeline 2" in reader.texts("#verdict")[0]
        assert reader.page.title().startswith("Pipeline 1: voided")

    for reader in readers(live.app()):
        for address in ("/", "/changes/1"):
            reader.open(address)
            assert reader.texts("tbody .state") == ["success", "voided"]


@scene_on_sqlite
def test_the_entries_of_a_missing_pipeline_are_not_found(scene, readers):
    for reader in readers(scene.app()):
        assert reader.open("/pipelines/999/entries").status == 404
        assert reader.texts("h1") == ["Not found"]
        reader.follow(reader.link("Pipelines", "header"))
        assert reader.link(str(FAILED)).is_visible()


@bot_on_sqlite
def test_lost_tests_and_the_gate_that_they_hold_are_on_the_page(pr, live, executor, readers):
    executor.outcomes["test_moe.py"] = "skipped"
    pr.comment("/bot run --stage-list H100-PyTorch,CPU-PyTorch")
    executor.outcomes["test_moe.py"] = lambda spec, entry: EntryReport(
        entry=entry.text,
        outcome="passed",
        tests=(TestReport(id="test_moe.py::test_other", outcome="passed"),),
    )
    pr.comment("/bot run")

    for reader in readers(live.app()):
        reader.open("/")
        assert "gate held" in reader.texts("#row-2")[0]
        reader.follow(reader.link("2"))
        expect(reader.page.locator(".verdict.pending")).to_contain_text("Tests of the base no longer run")
        assert reader.texts("#notices pre") == ["test_moe.py::test_it"]
        assert "/bot run --accept-lost-tests" in reader.texts("#notices code")
        reader.open("/pipelines/1")
        assert "Entries whose tests all skipped, which prove nothing: test_moe.py." in reader.texts(
            "#notices li"
        )


@scene_on_sqlite
def test_signing_in_returns_to_the_page_that_was_open(scene, readers):
    for reader in readers(scene.app(**PRIVATE)):
        page, token = reader.page, reader.page.locator("#token")
        reader.open(f"{signed(FIXED).replace('?', '/entries?')}&action=reused")
        reader.follow(reader.link("Sign in", "header"))
        reader.submit(token, "wrong")
        reader.submit(token, TOKEN)
        expect(page).to_have_url(re.compile(rf"/pipelines/{FIXED}/entries\?action=reused$"))
        assert reader.link("Queue", "header").is_visible()

        page.context.clear_cookies()
        reader.open(f"/pipelines/{FAILED}#stages")
        reader.submit(token, TOKEN)
        expect(page).to_have_url(re.compile(rf"/pipelines/{FAILED}#stages$"))
