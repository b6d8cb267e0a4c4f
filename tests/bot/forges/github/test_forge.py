import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.forges.base import CommentEvent, CommentTarget, CommitStatus, ForgeError, PullRequest
from bot.forges.github.forge import GitHubForge
from bot.forges.github.setup_reader import PERMISSIONS
from bot.forges.github.text_limits import fit_description
from tests.fakes.github import FakeGitHub

NAME = "org/project"
TARGET = CommentTarget(repository=NAME, number="1")
MARKER = "<!-- stagebot:7 -->"


def test_a_pull_request_is_read_as_it_is_now(forge, repo, clock):
    repo.push("release", {"version": "1"})
    pr = repo.open_pull_request({"a": "a"}, author="outsider", base="release")
    clock.advance(5)
    head = pr.push({"a": "b"})

    found = forge.pull_request("Org/Project", "1")

    assert found == PullRequest(
        repository=NAME, number="1", head=head, base_branch="release", author="outsider", updated_at=clock.now
    )
    assert found.updated_at.tzinfo is UTC


@pytest.mark.parametrize(("action", "merged"), [("close", False), ("merge", True)])
def test_closed_and_merged_are_told_apart(forge, pr, action, merged):
    getattr(pr, action)()

    found = forge.pull_request(NAME, "1")

    assert (found.open, found.merged) == (False, merged)


def test_only_writers_can_write(forge, repo):
    repo.permissions |= {role: role for role in ("admin", "maintain", "write", "triage", "read")}
    logins = [*repo.permissions, "outsider", "other[bot]", "no such user", "maintainer/permission?"]

    assert [login for login in logins if forge.can_write(NAME, login)] == [
        "maintainer",
        "admin",
        "maintain",
        "write",
    ]


@pytest.mark.parametrize("status", [403, 404, 502])
def test_a_failed_look_up_of_rights_is_not_a_no(forge, github, repo, status):
    github.fail("GET", "/permission", status=status)

    with pytest.raises(ForgeError):
        forge.can_write(NAME, "maintainer")


def test_a_comment_and_an_edit_cost_one_request_each(forge, github, pr):
    forge.edit_comment(TARGET, forge.post_comment(TARGET, "Started"), "Läuft 🚀")

    assert pr.replies == ["Läuft 🚀"]
    assert [request.method for request in github.requests] == ["POST", "PATCH"]


def test_a_commit_is_a_thread_too(forge, repo):
    thread = CommentTarget(repository=NAME, commit=repo.tip())

    comment_id = forge.post_comment(thread, "Started")
    forge.edit_comment(thread, comment_id, f"Done\n{MARKER}")

    assert repo.commit_comments(repo.tip()) == [f"Done\n{MARKER}"]
    assert forge.find_comment(thread, MARKER) == comment_id


def test_only_our_own_comment_that_ends_with_the_marker_is_found(forge, pr):
    pr.comment(f"A copy\n{MARKER}", author="outsider")
    pr.comment(MARKER, author=None)
    forge.post_comment(TARGET, f"Quoting {MARKER} here\n<!-- stagebot:8 -->")
    for _ in range(100):
        pr.comment("Chatter")
    assert forge.find_comment(TARGET, MARKER) is None

    ours = forge.post_comment(TARGET, f"Done\n{MARKER}\n")

    assert forge.find_comment(TARGET, MARKER) == ours


@pytest.mark.parametrize("ending", [f"\n{MARKER}", f"\n{MARKER}\n", MARKER])
def test_a_long_comment_is_cut_and_keeps_its_marker(forge, pr, ending):
    comment_id = forge.post_comment(TARGET, "Start" + "é" * 70_000 + ending)
    assert forge.find_comment(TARGET, MARKER) == comment_id

    forge.edit_comment(TARGET, comment_id, "Again" + "é" * 70_000 + ending)

    assert pr.replies[0].startswith("Again")
    assert "cut to fit" in pr.replies[0]
    assert pr.replies[0].endswith(MARKER)


def test_a_comment_at_the_limit_is_whole_and_broken_text_is_mended(forge, pr):
    forge.post_comment(TARGET, "x" * 65_536)
    forge.post_comment(TARGET, "bad \udcff byte")

    assert pr.replies == ["x" * 65_536, "bad ? byte"]


def test_a_status_is_trimmed_to_what_github_takes(forge, pr):
    status = CommitStatus(
        context="stagebot", state="failure", description="🔥 a\nb " + "x" * 200, url="https://example.org/7"
    )

    forge.set_status(NAME, pr.head, status)

    assert (pr.status.state, pr.status.url) == ("failure", "https://example.org/7")
    assert pr.status.description == "? a b " + "x" * 133 + "…"


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.integers(0, 0x10FFFF).map(chr), max_size=20), st.integers(1, 30))
def test_any_description_fits(characters, repeats):
    fitted = fit_description("".join(characters) * repeats)

    assert len(fitted) <= 140
    assert all(len(character.encode()) < 4 for character in fitted)
    assert fit_description(fitted) == fitted


def test_catching_up_lists_others_comments_on_pull_requests_and_marks_the_edited(forge, repo, pr, clock):
    old = pr.comment("/bot run")
    clock.advance(10)
    since = clock.now
    wanted = pr.comment("/bot kill", author="outsider")
    edited = pr.comment("Looks good")
    of_an_app = pr.comment("/bot run", author="other[bot]")
    pr.comment("/bot run", author=None)
    forge.post_comment(TARGET, "/bot run")
    repo.comment_on_new_issue("/bot run")
    clock.advance(1)
    pr.edit_comment(old, "/bot skip")
    pr.edit_comment(edited, "/bot skip")

    elsewhere = (since + timedelta(milliseconds=500)).astimezone(timezone(timedelta(hours=9)))

    listed = forge.comments_since("Org/Project", elsewhere)

    assert [(int(one.comment_id), one.objection, one.from_app) for one in listed] == [
        (old.id, "edited", False),
        (wanted.id, None, False),
        (edited.id, "edited", False),
        (of_an_app.id, None, True),
    ]
    assert listed[1:2] == [
        CommentEvent(
            repository=NAME,
            number="1",
            comment_id=str(wanted.id),
            author="outsider",
            body="/bot kill",
            created_at=since,
            url=f"{repo.github.url}/org/project/pull/1#issuecomment-{wanted.id}",
        )
    ]


def test_catching_up_reads_every_page_oldest_first(forge, github, pr, clock):
    since = clock.now
    for index in range(201):
        pr.comment(str(index))
        clock.advance(index % 2)

    assert [event.body for event in forge.comments_since(NAME, since)] == [str(index) for index in range(201)]
    assert sum(request.path.endswith("/comments") for request in github.requests) == 3


def test_a_page_after_an_unchanged_full_one_is_read(forge, github, pr, clock, monkeypatch):
    monkeypatch.setattr("bot.forges.github.repository_client._PAGE_SIZE", 2)
    pr.comment("One")
    pr.comment("Two")
    forge.comments_since(NAME, clock.now)
    pr.comment("Three")

    assert [event.body for event in forge.comments_since(NAME, clock.now)] == ["One", "Two", "Three"]
    assert [request.response.status for request in github.requests[-2:]] == [304, 200]


def test_the_answers_kept_for_their_etags_are_bounded(forge, github, repo, pr, monkeypatch):
    other = repo.open_pull_request()
    forge.pull_request(NAME, "1")
    monkeypatch.setattr(
        "bot.forges.github.etag_cache._MAX_CHARACTERS",
        1.5 * len(json.dumps(github.requests[0].response.body)),
    )

    for each in (other, other, pr):
        assert forge.pull_request(NAME, str(each.number)).head == each.head
    assert [request.response.status for request in github.requests] == [200, 200, 304, 200]


def test_threads_do_not_swap_their_comments(forge, pr):
    bodies = [f"Comment {index}" for index in range(120)]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            ids = list(pool.map(lambda body: forge.post_comment(TARGET, body), bodies))
    finally:
        sys.setswitchinterval(usual)

    assert {str(comment.id): comment.body for comment in pr.comments} == dict(zip(ids, bodies, strict=True))


@pytest.mark.parametrize("as_app", [False, True])
def test_enterprise_is_served_under_its_prefix(tmp_path, mirrors, as_app):
    with FakeGitHub(tmp_path / "enterprise", prefix="/api/v3") as github:
        pr = github.create_repository(NAME, private=True).open_pull_request()
        credentials = (
            {"app_id": github.app_id, "app_key": github.app_key} if as_app else {"token": github.token}
        )
        forge = GitHubForge(api_url=github.api_url + "/", mirrors=mirrors, **credentials)
        assert github.requests == []

        comment_id = forge.post_comment(TARGET, MARKER)

        assert forge.find_comment(TARGET, MARKER) == comment_id
        assert forge.login() == pr.comments[0].author
        assert forge.fetch(NAME, branch="main").branch_tip == pr.repository.tip()


@pytest.mark.parametrize(
    "call",
    [
        lambda forge: forge.pull_request("org/project/pulls/1?", "1"),
        lambda forge: forge.pull_request(NAME, "1/files"),
        lambda forge: forge.can_write(NAME, ".."),
        lambda forge: forge.fetch("../project", branch="main"),
        lambda forge: forge.fetch("org/..", branch="main"),
        lambda forge: forge.edit_comment(TARGET, "../1", "Text"),
        lambda forge: forge.post_comment(CommentTarget(repository=NAME), "Text"),
    ],
)
def test_a_name_cannot_lead_to_another_path(forge, github, call):
    with pytest.raises(ForgeError) as raised:
        call(forge)

    assert raised.value.permanent
    assert github.requests == []


def test_only_recent_pull_requests_are_listed_and_older_pages_are_not_read(
    forge, github, repo, clock, monkeypatch
):
    monkeypatch.setattr("bot.forges.github.repository_client._PAGE_SIZE", 2)
    pulls = [repo.open_pull_request(head=repo.tip(), author="outsider") for _ in range(7)]
    clock.advance(60)
    pulls[0].close()
    pulls[1].merge()
    pulls[2].retitle("Another title")

    listed = forge.pull_requests_since("org/project", clock())

    assert sorted((one.number, one.open, one.merged) for one in listed) == [
        ("1", False, False),
        ("2", False, True),
        ("3", True, False),
    ]
    assert len(github.requests) == 2


def test_branches_are_listed_by_the_beginning_of_their_names(forge, repo):
    tips = {name: repo.push(name, {}) for name in ("release/1.0", "release/10", "released")}
    repo.tag("release/1.1", repo.tip())

    assert forge.branch_tips("org/project", "release/1.") == {"release/1.0": tips["release/1.0"]}
    assert forge.branch_tips("org/project", "") == tips | {"main": repo.tip()}
    assert forge.branch_tips("org/project", "../..") == {}


@pytest.mark.parametrize("lacking", [None, *PERMISSIONS])
def test_the_documented_permissions_are_enough_for_a_run_and_it_needs_them(github, app_forge, lacking):
    repo = github.create_repository(NAME, private=True)
    pr = repo.open_pull_request({"a": "a"})
    github.app_permissions = {name: level for name, level in PERMISSIONS.items() if name != lacking}

    def serve_a_run():
        app_forge.can_write(NAME, app_forge.pull_request(NAME, "1").author)
        app_forge.fetch(NAME, branch="main", number="1")
        app_forge.edit_comment(TARGET, app_forge.post_comment(TARGET, "Started"), "Done")
        app_forge.set_status(NAME, pr.head, CommitStatus(context="stagebot", state="success", description=""))
        app_forge.status(NAME, pr.head, "stagebot")
        app_forge.reviews_since(NAME, "1", repo.created_at)
        app_forge.branch_tips(NAME, "main")
        app_forge.pull_requests_since(NAME, repo.created_at)
        app_forge.comments_since(NAME, repo.created_at)

    # No request of a run needs `issues`, but without it GitHub sends no comment's webhook.
    if lacking in (None, "issues"):
        serve_a_run()
        assert (pr.replies, pr.status.state) == (["Done"], "success")
    else:
        with pytest.raises(ForgeError, match="403"):
            serve_a_run()
