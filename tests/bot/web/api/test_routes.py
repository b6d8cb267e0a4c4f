"""The JSON API: its data, its paging and its description."""

import base64
import json
import random
from collections import Counter
from pathlib import Path
from urllib.parse import quote

import jsonschema
import pytest

from bot.store.models import Pipeline
from bot.store.pipeline_view import pipeline_view
from tests.bot.service_harness import REPOSITORY
from tests.bot.web.pages import scene as story
from tests.bot.web.pages.scene import FAILED, FAILING, FIXED, SECRET


@pytest.fixture
def examples(scene, api):
    """A value for each parameter that a route requires."""
    entry = api(f"/pipelines/{FAILED}/failures")["items"][0]["failures"][0]["entry"]
    job = scene.job(FAILED, "CPU-Build")
    ids = {"pipeline": FAILED, "entry": entry, "job": job, "change": 1, "override": 1, "waiver": 1}
    ids |= {"kind": "stage", "account": api("/gpu-time/stage")["items"][0]["id"]}
    return ids | {"repository": REPOSITORY, "test": "test_core.py::test_it", "name": "dist/x.whl"}


@pytest.fixture
def operations(api):
    return {path: item["get"] for path, item in api("/openapi.json")["paths"].items()}


def call(client, path, operation, values, **extra):
    names = [p["name"] for p in operation.get("parameters", ()) if p["in"] == "query" and p["required"]]
    address = path.format(**{name: quote(str(value), safe="") for name, value in values.items()})
    return client.get(address, params={name: values[name] for name in names} | extra)


def test_every_answer_fits_the_description_and_holds_no_secret(client, api, operations, examples):
    components = api("/openapi.json")["components"]
    assert len(operations) > 20
    for path, operation in operations.items():
        response = call(client, path, operation, examples)
        assert response.status_code == 200, path
        assert SECRET[-12:] not in response.text
        if path.startswith("/api/"):
            schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
            assert "$ref" in str(schema)
            jsonschema.Draft202012Validator(schema | {"components": components}).validate(response.json())


def test_every_released_field_is_still_there(api):
    released = json.loads(Path(__file__).with_name("released_fields.json").read_text())
    schemas = api("/openapi.json")["components"]["schemas"]
    assert [
        (name, f) for name in released for f in released[name] if f not in schemas[name]["properties"]
    ] == []


def test_the_counts_of_each_stage_agree_with_the_view_that_replies_use(api, scene):
    for summary in api("/pipelines")["items"]:
        with scene.database.read() as session:
            view = pipeline_view(session, session.get_one(Pipeline, summary["number"]))
        stages = api(f"/pipelines/{view.number}")["stages"]
        assert {stage["name"]: (stage["state"], stage["entry_counts"]) for stage in stages} == {
            shard.name: (shard.state, Counter(entry.action for entry in shard.entries))
            for shard in view.shards
        }
        assert summary["stage_counts"] == Counter(shard.state for shard in view.shards)


def test_nothing_can_be_changed(client, api):
    assert {method for item in api("/openapi.json")["paths"].values() for method in item} == {"get"}
    assert client.delete(f"/api/v1/pipelines/{FAILED}").status_code == 405


@pytest.mark.parametrize(
    ("path", "inside"),
    [
        ("/pipelines", None),
        ("/queue", None),
        ("/overrides", None),
        ("/test-runs", None),
        ("/pipelines/{pipeline}/entries", None),
        ("/pipelines/{pipeline}/entries/{entry}/tests", None),
        ("/overrides/{override}", "unproven"),
        ("/waivers", "waivers"),
        ("/gpu-time/{kind}/{account}", "jobs"),
        ("/gpu-time/{kind}", None),
    ],
)
def test_pages_of_one_add_up_to_the_whole_list(client, operations, examples, path, inside):
    def page(**extra):
        answer = call(client, f"/api/v1{path}", operations[f"/api/v1{path}"], examples, **extra).json()
        return answer[inside] if inside else answer

    pages = [page(limit=1)]
    while pages[-1]["next"]:
        pages.append(page(limit=1, after=pages[-1]["next"]))
    assert len(pages) > 1
    assert [each["items"] for each in pages] == [[item] for item in page()["items"]]


def test_no_parameter_can_crash_a_route(client, operations, examples):
    keys = [
        "[-1]",
        "[1e999]",
        f"[{2**63}]",
        '[1,"\\u0000","",1]',
        '[1,1,"\\ud800"]',
        "[" * 5_000,
        "{}",
        "[1]",
    ]
    values = ["", "0", "-1", str(2**31), str(2**63), "9" * 5_000, "\0", "\u00e9", "' OR 1=1 --", "..", "%"]
    values += [base64.urlsafe_b64encode(key.encode()).decode() for key in keys]
    choose = random.Random(6).sample
    for path, operation in operations.items():
        for parameter in operation.get("parameters", ()):
            for value in choose(values, 5):
                wrong = {parameter["name"]: value}
                extra = wrong if parameter["in"] == "query" else {}
                response = call(client, path, operation, examples | wrong, **extra)
                assert response.status_code in (200, 400, 404), (path, wrong)


@pytest.mark.parametrize("prefix", ["", "/api/v1"])
@pytest.mark.parametrize("path", ["", "/entries", "/entries/1", "/failures", "/jobs/x"])
def test_nothing_is_found_under_a_missing_pipeline(client, prefix, path):
    assert client.get(f"{prefix}/pipelines/999{path}").status_code == 404


def test_a_page_has_a_largest_size(client):
    response = client.get("/api/v1/pipelines?limit=201")
    assert response.status_code == 400
    assert response.json() == {"detail": "`limit`: Input should be less than or equal to 200"}


def test_failures_are_grouped_by_cause_and_signature(api):
    groups = api(f"/pipelines/{FAILED}/failures")["items"]
    assert [(group["cause"], [failure["name"] for failure in group["failures"]]) for group in groups] == [
        ("this_change", [FAILING, "test_moe.py::test_route[plain]"]),
        ("timeout", ["test_moe.py::test_hang"]),
    ]


def test_a_pipeline_accounts_for_every_entry(api):
    detail = api(f"/pipelines/{FIXED}")
    entries = api(f"/pipelines/{FIXED}/entries")["items"]
    assert sum(sum(stage["entry_counts"].values()) for stage in detail["stages"]) == len(entries) == 6
    assert [(source["pipeline"], source["entries"]) for source in detail["reused"]] == [(FAILED, 3)]
    assert sum(reason["entries"] for reason in detail["reasons"]) == 3
    assert [artifact["name"] for artifact in detail["artifacts"]] == ["dist/x.whl"]


def test_the_queue_is_counted_by_platform(api):
    counts = {row["platform"]: (row["submitted"], row["ready"], row["blocked"]) for row in api("/platforms")}
    assert counts == {"cpu": (0, 1, 2), "h100": (2, 1, 3)}
    assert len(api("/queue", platform="h100")["items"]) == 6


def test_gpu_time_is_the_sum_of_the_pipelines_that_ended_on_each_day(api):
    pipelines = api("/pipelines")["items"]
    days = api("/gpu-time", days=3)
    assert [day["day"] for day in days] == ["2027-01-03", "2027-01-04", "2027-01-05"]
    for day in days:
        ended = [row for row in pipelines if (row["ended_at"] or "").startswith(day["day"])]
        for field in ("gpu_seconds_spent", "gpu_seconds_saved"):
            assert day[field] == sum(row[field] for row in ended)
    assert days[1]["gpu_seconds_saved"] > 0 == days[0]["gpu_seconds_spent"]


def test_a_debt_is_followed_to_its_outcomes(api):
    assert [(row["debt"], row["paid_by"]) for row in api("/overrides")["items"]] == [
        ("not_merged", None),
        ("ran", story.PAYING),
    ]
    assert api("/overrides/1")["outcomes"] == {"passed": 5, "failed": 1}
