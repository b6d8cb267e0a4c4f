"""Check runs: the REST operations, with GitHub's limits, and people's clicks on them."""

from dataclasses import dataclass, field

from tests.fakes.github import payloads
from tests.fakes.github.rest import REPO, found, invalid, route
from tests.fakes.github.server import Refusal, Response
from tests.fakes.github.webhooks import action

_LIMITS = {"label": 20, "description": 40, "identifier": 20}


@dataclass(kw_only=True, eq=False)
class CheckRun:
    repository: object = field(repr=False)
    id: int
    commit: str
    name: str = ""
    external_id: str = ""
    url: str | None = None
    conclusion: str | None = None
    title: str | None = None
    summary: str | None = field(default=None, repr=False)
    annotations: list = field(default_factory=list, repr=False)
    actions: list = field(default_factory=list)

    @property
    def github(self):
        return self.repository.github

    @action
    def click(self, *, sender="maintainer"):
        """Click its button."""
        assert self.conclusion, "the buttons show once it is complete"
        (button,) = self.actions
        details = {"requested_action": {"identifier": button["identifier"]}}
        self.github.queue_webhook(
            "check_run", payloads.check_run_event(self, "requested_action", sender) | details
        )

    @action
    def rerun(self, *, sender="maintainer"):
        """Click GitHub's own Re-run."""
        self.github.queue_webhook("check_run", payloads.check_run_event(self, "rerequested", sender))

    @action
    def rerun_suite(self, *, sender="maintainer"):
        """Click Re-run on all of the App's checks of the commit."""
        self.github.queue_webhook("check_suite", payloads.check_suite_event(self, "rerequested", sender))


def _validate(given):
    output = given.get("output", {"title": "-", "summary": "-"})
    annotations = output.get("annotations", [])
    if given.get("status") == "completed" and "conclusion" not in given:
        raise invalid("conclusion", "conclusion is required when the status is completed")
    if not output.get("title") or not 0 < len(output.get("summary", "").encode()) <= 65_535:
        raise invalid("summary", "summary exceeds a maximum bytesize of 65535, or is missing")
    if len(annotations) > 50:
        raise invalid("annotations", "No more than 50 items are allowed")
    for one in annotations:
        if one["start_line"] < 1 or len(one["title"]) > 255 or not 0 < len(one["message"].encode()) <= 65_536:
            raise invalid("annotations", "annotations is invalid")
    if any(
        len(button[name]) > limit for button in given.get("actions", []) for name, limit in _LIMITS.items()
    ):
        raise invalid("actions", "actions is invalid")


def _write(call, run, status):
    given = call.request.json
    output, completes = given.get("output", {}), not run.conclusion and "conclusion" in given
    run.name, run.external_id = given.get("name", run.name), given.get("external_id", run.external_id)
    run.url, run.actions = given.get("details_url", run.url), given.get("actions", run.actions)
    # A completed run cannot go back in progress.
    run.conclusion = given.get("conclusion", run.conclusion)
    run.title, run.summary = output.get("title", run.title), output.get("summary", run.summary)
    run.annotations += output.get("annotations", [])
    for name in ["created"] * (status == 201) + ["completed"] * completes:
        call.github.queue_webhook("check_run", payloads.check_run_event(run, name, call.caller.login))
    return Response(status, payloads.check_run(run))


def _require_app(call):
    if call.caller.repositories is None:
        raise Refusal(403, "You must authenticate via a GitHub App.")


@route("POST", REPO + "/check-runs", "checks/create")
def _create(call):
    _require_app(call)
    _validate(call.request.json)
    commit = call.commit(call.request.json["head_sha"])
    call.repo.all_check_runs.append(
        run := CheckRun(repository=call.repo, id=call.github.next_id(), commit=commit)
    )
    return _write(call, run, 201)


@route("PATCH", REPO + r"/check-runs/(?P<id>\d+)", "checks/update")
def _update(call, id):
    _require_app(call)
    _validate(call.request.json)
    return _write(
        call, found(next((run for run in call.repo.all_check_runs if run.id == int(id)), None)), 200
    )


@route("GET", REPO + "/commits/(?P<sha>[^/]+)/check-runs", "checks/list-for-ref")
def _list(call, sha):
    query = call.request.query
    runs = [run for run in call.repo.check_runs(sha) if query.get("check_name", run.name) == run.name]
    if query.get("filter") != "all":
        runs = list({run.name: run for run in runs}.values())
    page = call.page(runs[::-1], payloads.check_run)
    return Response(200, {"total_count": len(runs), "check_runs": page.body}, page.headers)
