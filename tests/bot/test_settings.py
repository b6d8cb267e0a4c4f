import json
from types import SimpleNamespace

import pytest

from bot.replies.opening_lines import ReplyStyle
from bot.settings import load_settings
from pipelines.errors import InputError


@pytest.fixture
def load(monkeypatch):
    def load(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"STAGEBOT_{name}", value)
            return load_settings()

    return load


@pytest.mark.parametrize(
    ("name", "typed", "clean"),
    [
        ("ALLOWED_USERS", "@Ada, @github-actions[bot],", "ada,github-actions[bot]"),
        ("OVERRIDE_USERS", '"ada grace"\r', "ada,grace"),
        (
            "REPOSITORIES",
            "https://github.com/Org/a.b.git git@github.com:org/c.git org/d/",
            "org/a.b,org/c,org/d",
        ),
        ("POST_MERGE_BRANCHES", "refs/heads/main, refs/heads/release/*\r", "main,release/*"),
        (
            "BRANCHES",
            '{"refs/heads/main": {"override_users": ["@Ada"]}}\r',
            '{"main": {"override_users": "ada"}}',
        ),
        ("FAILURE_ISSUE", "#12", "12"),
        ("STATUS_CONTEXT", "'ci gate'", "ci gate"),
    ],
)
def test_a_setting_as_people_type_it_reads_as_the_clean_one(load, name, typed, clean):
    assert load(**{name: typed}) == load(**{name: clean}) != load()


@pytest.mark.parametrize("ending", ["\r", " ", "\r\n"])
def test_no_setting_keeps_a_trailing_blank(load, monkeypatch, tmp_path, ending):
    values = {
        "HOME": str(tmp_path),
        "DATABASE_URL": "sqlite:////a.db",
        "WEBHOOK_SECRET": '"quotes and all"',
        "GITHUB_APP_ID": "1",
        "GITHUB_API_URL": "https://git.example.org/api/v3",
        "STATUS_CONTEXT": "gate",
        "REQUIRE_CURRENT": "true",
        "PLATFORM_LIMITS": json.dumps({"h100": 2}),
        "PAGE_TOKEN": "",
        "BRANCHES": "",
        "MAX_JOBS": "",
    }
    settings = load(**{name: value + ending for name, value in values.items()})

    assert settings == load(**values)
    assert (settings.webhook_secret.get_secret_value(), settings.page_token) == ('"quotes and all"', None)
    assert load(HOME=f"{tmp_path}{ending}").home == tmp_path


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALLOWED_USERS", "a;b"),
        ("OVERRIDE_USERS", "@org/team"),
        ("OVERRIDE_USERS", ","),
        ("DEBUG_USERS", '["a", "b"]'),
        ("MULTI_GPU_USERS", "ada # on duty"),
        ("REPOSITORIES", "org/a;org/b"),
        ("POST_MERGE_BRANCHES", "main;release"),
        ("POST_MERGE_BRANCHES", "refs/tags/v1"),
        ("POST_MERGE_BRANCHES", "release/.*"),
        ("POST_MERGE_BRANCHES", "release/"),
        ("POST_MERGE_BRANCHES", "{main,next}"),
        ("POST_MERGE_BRANCHES", "\u201cmain\u201d"),
        ("HOME", "$HOME/stagebot"),
        ("HOME", "~no-such-user/stagebot"),
        ("PUBLIC_URL", "https://ci.example.org:PORT"),
        ("PASS_ENV", "A;B"),
        ("BRANCHES", '{"a;b": {}}'),
        ("BRANCHES", '{"main": {"override_user": []}}'),
        ("PLATFORM_LIMITS", "h100=2"),
        ("PUBLIC_URL", "ci.example.org"),
        ("STATUS_CONTEXT", "gate  # required on main"),
        ("QUEUE_MINUTES", "inf"),
        ("RUN_OUTSIDERS", "maybe"),
    ],
)
def test_what_cannot_be_right_is_refused_in_one_line_that_shows_it(load, name, value):
    with pytest.raises(InputError) as raised:
        load(**{name: value})

    [line] = str(raised.value).splitlines()
    assert line.startswith(f"STAGEBOT_{name} is {value!r}: ")


def test_every_wrong_variable_is_reported_at_once_whatever_the_case_of_its_name():
    with pytest.raises(InputError) as raised:
        load_settings({"STAGEBOT_BRANCHES": "{", "stagebot_max_jobs": "0"})

    branches, max_jobs = str(raised.value).splitlines()
    assert branches.startswith("STAGEBOT_BRANCHES is '{': is not valid JSON: ")
    assert max_jobs.startswith("STAGEBOT_MAX_JOBS is '0': ")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GITHUB_TOKEN", "Bearer DUMMY"),
        ("HOME", "/home\rSTAGEBOT_WEBHOOK_SECRET=DUMMY"),
        ("PASS_ENV", "HF_TOKEN=DUMMY"),
        ("PASS_ENV", "nvapi-DUMMY0123456789"),
        ("PUBLIC_URL", "https://viewer:DUMMY@ci.example.org"),
        ("JENKINS_URL", "bot:DUMMY@jenkins.example.org"),
        ("JENKINS_URL", "htps://bot:DUMMY@jenkins.example.org"),
    ],
)
def test_a_refusal_shows_no_secret(load, name, value):
    with pytest.raises(InputError, match=f"STAGEBOT_{name}") as raised:
        load(**{name: value})

    assert "DUMMY" not in str(raised.value)


@pytest.mark.parametrize(
    ("branch", "shown"),
    [
        ("release/1.2_rc", "L0-release-1.2_rc"),
        ("@org/team", "`L0-@org-team`"),
        ("fix/#12", "`L0-fix-#12`"),
        ("__a__<b>", "`L0-__a__<b>`"),
        ("www.example.org", "`L0-www.example.org`"),
        ("a`b", "`` L0-a`b ``"),
    ],
)
def test_a_branchs_name_stays_text_in_the_verdict(branch, shown):
    view = SimpleNamespace(number=1, command="run", state="success", commit="0" * 40, base_branch=branch)
    verdict = ReplyStyle(terminal=False, pipeline_name="L0-{branch}").completed_with_status(view)

    assert verdict.splitlines()[1] == f"{shown} pipeline #1 completed with status: 'SUCCESS'"


@pytest.mark.parametrize("name", ["PAGE_TOKEN", "WEBHOOK_SECRET"])
@pytest.mark.parametrize("value", ['""', "''\r"])
def test_quotes_around_nothing_are_no_secret(load, name, value):
    assert getattr(load(**{name: value}), name.lower()) is None
