import pytest

from bot.forges.github.setup_reader import PERMISSIONS
from tests.bot.cli.doctor.conftest import TABLE
from tests.fakes.github import FakeGitHub, Hook

NAME = "org/project"
FILES = {"test_lists/stages.yml": TABLE}


@pytest.fixture
def github(tmp_path, configure):
    with FakeGitHub(tmp_path / "github", prefix="/api/v3") as github:
        configure(GITHUB_API_URL=github.api_url, REPOSITORIES=NAME, WEBHOOK_SECRET=github.secret)
        yield github


@pytest.fixture
def repo(github):
    repo = github.create_repository(NAME, FILES, private=True)
    repo.permissions[github.bot_login] = "write"
    repo.rulesets["main"] = {"stagebot": None}
    return repo


@pytest.fixture
def as_app(github, repo, configure):
    configure(GITHUB_APP_ID=github.app_id, GITHUB_APP_KEY=github.app_key, FAILURE_ISSUE=1)


@pytest.fixture
def with_token(github, repo, configure):
    configure(GITHUB_TOKEN=github.token)


def the_one(texts):
    (text,) = texts
    return text


def test_a_sound_app_passes_and_nothing_is_written_or_given_away(doctor, github, repo, as_app, tmp_path):
    report = doctor()

    assert (report.status, report.faults, report.with_state("unverified")) == (0, [], [])
    assert {
        (r.method, r.operation) for r in github.requests if r.method != "GET" and r.operation != "git"
    } == {("POST", "apps/create-installation-access-token")}
    assert not (tmp_path / "state").exists()
    for secret in (github.secret, github.app_key.splitlines()[1], *github.installation_tokens):
        assert secret not in str(report.findings)
    assert f"{NAME}: 2 of 3 stages can run" in report.with_state("ok", "executor")[1]


def test_a_classic_token_passes_but_for_the_webhook_that_it_cannot_see(doctor, github, with_token):
    report = doctor()

    assert (report.status, report.faults) == (0, [])
    assert "only an administrator" in the_one(report.with_state("unverified"))
    assert {r.method for r in github.requests if r.operation != "git"} == {"GET"}


def test_a_fine_grained_tokens_writing_is_not_vouched_for(doctor, github, with_token):
    github.token_permissions = dict.fromkeys(PERMISSIONS, "read")
    assert "whether it may write, GitHub does not tell" in doctor().with_state("unverified")[0]

    del github.token_permissions["pull_requests"]
    assert "403 to GET /repos/org/project/pulls" in the_one(doctor().faults)


def test_a_token_needs_its_scope_and_its_account_needs_the_write_role(doctor, github, repo, with_token):
    github.token_scopes = ["public_repo", "repo:status"]
    assert "lacks the scope repo" in the_one(doctor().faults)

    repo.private = False
    assert doctor().faults == []

    repo.permissions[github.bot_login] = "triage"
    assert "Give the account the Write role" in the_one(doctor().faults)


@pytest.mark.parametrize("name", PERMISSIONS)
def test_each_permission_that_the_app_lacks_is_named(doctor, github, as_app, name):
    if github.app_permissions.pop(name) == "write":
        github.app_permissions[name] = "read"
    report = doctor()

    assert report.status == 1
    assert f"lacks {name} ({PERMISSIONS[name]}) -> Add {name}" in report.faults[0]


def test_what_the_owner_has_not_yet_accepted_is_told_from_what_the_app_does_not_ask(doctor, repo, as_app):
    repo.app_accepted = {"permissions": PERMISSIONS | {"statuses": "read"}, "events": ["issue_comment"]}
    rights, events = doctor().faults

    assert "lacks statuses (write) -> The repository's owner must accept" in rights
    assert "does not send pull_request, pull_request_review, " in events
    assert "push -> The repository's owner must accept" in events


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"app_installed": False}, "or install ci-app on it"),
        ({"app_suspended": True}, "the App is suspended"),
        ({"archived": True}, "it is archived"),
        ({"rulesets": {}}, "main does not require `stagebot`"),
        ({"rulesets": {"main": {"lint": None}}}, "main does not require `stagebot`"),
        ({"protections": {"main": {"stagebot": 7}}}, "only from the App with id 7"),
    ],
)
def test_a_repository_that_is_set_up_wrongly(doctor, repo, as_app, change, expected):
    vars(repo).update(change)
    report = doctor()

    assert report.status == 1
    assert expected in the_one(report.faults)


@pytest.mark.parametrize("credentials", ["as_app", "with_token"])
def test_a_renamed_repository_is_named_and_still_checked(request, doctor, repo, credentials):
    request.getfixturevalue(credentials)
    repo.rename("org/renamed")
    report = doctor()

    assert "it is now org/renamed" in the_one(report.faults)
    assert any("main requires `stagebot`" in text for text in report.with_state("ok"))


@pytest.mark.parametrize("way", ["protections", "rulesets"])
def test_the_required_check_is_found_in_either_place_by_its_set_name(
    doctor, github, repo, as_app, configure, way
):
    configure(STATUS_CONTEXT="Blossom-CI")
    setattr(repo, way, {"main": {"blossom-ci": int(github.app_id)}})

    assert "main requires `Blossom-CI`, from this App alone" in doctor().with_state("ok", "github")[-2]


def test_rules_that_cannot_be_read_are_not_taken_for_none(doctor, github, as_app):
    github.fail("GET", "/rules/", status=403, times=2)
    report = doctor()

    status, queue = report.with_state("unverified")
    assert report.faults == []
    assert "whether main requires `stagebot`" in status and "whether it has a merge queue" in queue


@pytest.mark.parametrize(
    ("hook", "state", "expected"),
    [
        (Hook(events=["push"]), "warning", "does not send issue_comment, pull_request"),
        (Hook(has_secret=False), "warning", "has no secret"),
        (Hook(answers=[202, 401]), "warning", "refused for its signature"),
        (Hook(answers=[202, 0]), "warning", "got no answer"),
        (Hook(answers=[502]), "warning", "got the answer 502"),
        (Hook(answers=[]), "unverified", "no delivery yet"),
    ],
)
@pytest.mark.parametrize("credentials", ["as_app", "with_token"])
def test_a_webhook_that_does_not_arrive(doctor, github, repo, request, credentials, hook, state, expected):
    request.getfixturevalue(credentials)
    repo.permissions[github.bot_login] = "admin"
    github.app_hook, repo.hooks = hook, [Hook(url="https://chat.example.org/key"), hook]

    assert expected in the_one(doctor().with_state(state))


def test_the_apps_webhook_must_be_on_and_lead_to_the_route(doctor, github, as_app, configure):
    configure(PUBLIC_URL="https://ci.example.org/bot/")
    github.app_hook.url = "https://ci.example.org/"
    assert "to https://ci.example.org/bot/webhook." in the_one(doctor().faults)

    github.app_hook.active = False
    assert "an active webhook must send" in the_one(doctor().with_state("unverified"))


@pytest.mark.parametrize(
    ("table", "state", "expected"),
    [
        (None, "error", "main has no test_lists/stages.yml -> Run `stagebot init`"),
        ("version: 2\n", "error", "on main, test_lists/stages.yml:1:"),
        ("#" * 2**20 + "\n" + TABLE, "unverified", "too large"),
        ("\ufeff" + TABLE.replace("\n", "\r\n"), "ok", "main has 3 stages"),
        (TABLE + "python: .venv/bin/python\n", "warning", "needs .venv/bin/python from a working tree"),
        (TABLE + "borrow: [version.py]\n", "warning", "needs version.py from a working tree"),
        (TABLE + "python: .venv/bin/python\nsetup: make .venv\n", "ok", "main has 3 stages"),
    ],
    ids=["absent", "wrong", "large", "from Windows", "own python", "borrowing", "with a set-up"],
)
def test_the_default_branch_needs_a_stage_table(doctor, repo, as_app, table, state, expected):
    repo.push("main", {"test_lists/stages.yml": table})

    assert expected in "\n".join(doctor().with_state(state, "github"))


def test_a_required_stage_that_the_service_cannot_host_is_a_warning(doctor, as_app, gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    assert "H100-Tests cannot run: this machine has no SM 90 GPU" in the_one(doctor().faults)


def test_one_repository_that_fails_does_not_hide_the_next(doctor, github, with_token, configure):
    github.create_repository("org/flaky", FILES)
    github.fail("GET", "/repos/org/flaky$")
    configure(REPOSITORIES=f"org/typo,org/flaky,{NAME}")
    report = doctor()

    typo, flaky = report.faults
    assert typo.startswith("org/typo: cannot be seen") and "give ci-account and its token access" in typo
    assert flaky.startswith("org/flaky: the rest was not checked: GitHub answered 502")
    assert report.with_state("ok", "github")[-2].startswith(f"{NAME}: main requires")


def test_once_github_stops_answering_the_other_repositories_are_left(doctor, github, with_token, configure):
    github.fail("GET", "/repos/", status=None, times=9)
    configure(REPOSITORIES=f"{NAME},org/a,org/b")

    assert doctor().with_state("unverified", "github")[0].startswith("org/a, org/b: not asked")


def test_git_that_cannot_fetch_is_an_error(doctor, github, with_token):
    github.fail("GET", "/info/refs", status=403)

    assert "git ls-remote failed" in the_one(doctor().faults)


def test_each_reason_for_not_signing_in_has_its_own_fix(doctor, github, with_token, configure):
    github.limit_rate("secondary", seconds=90)
    assert "when GitHub's rate limit is over" in the_one(doctor().faults)

    github.recover()
    configure(GITHUB_TOKEN="an-expired-token")
    github.fail("GET", "/user", status=401, body={"message": "Bad credentials: an-expired-token"})
    assert "Bad credentials: *** -> Make a new token" in the_one(doctor().faults)

    configure(GITHUB_API_URL=github.url)
    assert "it ends in /api/v3" in the_one(doctor().faults)

    configure(
        GITHUB_API_URL=github.api_url, GITHUB_TOKEN="", GITHUB_APP_ID="1", GITHUB_APP_KEY=github.app_key
    )
    assert "id and key belong together" in the_one(doctor().faults)


def test_a_silent_github_is_given_up(doctor, with_token, configure, silent_server, short_timeout):
    configure(GITHUB_API_URL=f"http://{silent_server}")
    report = doctor()

    assert "no answer for 1 seconds" in the_one(report.faults)
    assert report.with_state("ok", "executor") and "which stages" in the_one(report.with_state("unverified"))


def test_credentials_within_reach_of_jobs_are_warned_of(
    doctor, github, as_app, configure, tmp_path, monkeypatch
):
    (tmp_path / "app.pem").write_text(github.app_key)
    configure(GITHUB_APP_KEY=tmp_path / "app.pem")
    monkeypatch.setattr("bot.cli.doctor.settings._is_root", lambda: True)
    root, key = doctor().with_state("warning", "settings")

    assert "as root" in root and "jobs can read" in key


def test_comments_on_commits_are_not_vouched_for(doctor, as_app, configure):
    configure(FAILURE_ISSUE="")
    assert "STAGEBOT_FAILURE_ISSUE" in the_one(doctor().with_state("unverified"))

    configure(POST_MERGE_BRANCHES="none")
    assert doctor().with_state("unverified") == []


def test_it_says_whether_check_runs_are_on(doctor, github, repo, as_app):
    assert any("check runs are off; give the App" in text for text in doctor().with_state("ok"))

    repo.app_accepted = {"permissions": dict(github.app_permissions)}
    github.app_permissions["checks"] = "write"
    assert any("check runs are off until" in text for text in doctor().with_state("ok"))

    repo.app_accepted = {}
    repo.rulesets["main"] = {"stagebot/report": None}
    report = doctor()
    assert any("each pipeline gets a check run" in text for text in report.with_state("ok"))
    assert "Require the status `stagebot` instead" in the_one(report.faults)


def test_a_merge_queue_must_wait_for_the_gate_and_for_every_entry(doctor, repo, as_app):
    queue = repo.add_merge_queue(app=True)
    report = doctor()
    assert report.faults == []
    assert any("waits 360 minutes" in text for text in report.with_state("ok"))

    queue.strategy, repo.rulesets["main"] = "HEADGREEN", {"lint": None}
    report = doctor()
    assert "its groups land untested" in the_one(report.with_state("error"))
    assert "lands a failed entry" in report.faults[-1]


def test_a_merge_queue_must_wait_as_long_as_the_stages_may_take(doctor, repo, with_token):
    repo.add_merge_queue(timeout_minutes=60)
    assert "drops an entry after 60 minutes" in the_one(doctor().faults)

    repo.push("main", {"test_lists/stages.yml": TABLE.replace('"true"', '"true", timeout: 30')})
    assert doctor().faults == []


def test_an_app_is_told_what_it_lacks_for_a_merge_queue(doctor, repo, as_app):
    repo.add_merge_queue()

    assert "merge_queues (read) and the event merge_group" in the_one(doctor().faults)


def test_a_queue_that_no_ruleset_shows_is_noticed_by_its_groups(doctor, repo, as_app):
    repo.push("release/1", {})
    repo.protections["release/1"] = {"stagebot": None}
    repo.add_merge_queue("release/1", app=True).in_ruleset = False
    pr = repo.open_pull_request({"a": "1"}, base="release/1")
    repo.set_status(pr.head, "success")
    pr.enqueue()

    assert "release/1's merge queue" in the_one(doctor().with_state("unverified"))


def test_a_shadows_status_must_not_be_required(doctor, repo, as_app, configure):
    configure(SHADOW="true")
    assert "which a shadow never sets" in the_one(doctor().faults)

    repo.rulesets["main"] = {"old-bot": None}
    repo.add_merge_queue(app=True)
    assert doctor().faults == []
