"""The REST operations that show how a repository and the App are set up."""

import base64

from tests.fakes.github import payloads
from tests.fakes.github.rest import REPO, found, route
from tests.fakes.github.server import Response

_MAX_INLINE_BYTES = 2**20


def _config(hook):
    secret = {"secret": "********"} if hook.has_secret else {}
    return {"url": hook.url, "content_type": "json", "insecure_ssl": "0"} | secret


@route("GET", "/app/hook/config", "apps/get-webhook-config-for-app")
def _app_hook(call):
    found(call.github.app_hook.active)
    return Response(200, _config(call.github.app_hook))


@route("GET", "/app/hook/deliveries", "apps/list-webhook-deliveries")
def _app_deliveries(call):
    usual = {
        "delivered_at": payloads.timestamp(call.github.now()),
        "redelivery": False,
        "duration": 0.1,
        "event": "ping",
        **dict.fromkeys(("action", "installation_id", "repository_id")),
    }
    deliveries = [
        usual | {"id": id, "guid": str(id), "status": str(code), "status_code": code}
        for id, code in enumerate(call.github.app_hook.answers, 1)
    ]
    return Response(200, deliveries[::-1])


@route("GET", REPO + "/hooks", "repos/list-webhooks")
def _hooks(call):
    found(call.repo.permissions.get(call.caller.login) == "admin")

    def show(hook):
        code = hook.answers[-1] if hook.answers else None
        return {
            "type": "Repository",
            "id": call.repo.hooks.index(hook) + 1,
            "name": "web",
            "active": hook.active,
            "events": hook.events,
            "config": _config(hook),
            "last_response": {
                "code": code,
                "status": "active" if hook.answers else "unused",
                "message": None,
            },
            **dict.fromkeys(("created_at", "updated_at"), payloads.timestamp(call.repo.created_at)),
            **dict.fromkeys(("url", "test_url", "ping_url"), call.github.url + call.request.path),
        }

    return call.page(call.repo.hooks, show)


@route("GET", REPO + "/branches/(?P<branch>[^/]+)", "repos/get-branch")
def _branch(call, branch):
    repo, url = call.repo, call.github.url + call.request.path
    sha, required = found(repo.tip(branch)), repo.protections.get(branch, {})
    tree = {"sha": repo.git.text("rev-parse", f"{sha}^{{tree}}"), "url": url}
    nobody = {"author": None, "committer": None}
    commit = {
        "sha": sha,
        "node_id": sha,
        "commit": {"url": url, "message": "Change", "comment_count": 0, "tree": tree, **nobody},
        "parents": [],
        **nobody,
        **dict.fromkeys(("url", "html_url", "comments_url"), url),
    }
    checks = {
        "enforcement_level": "non_admins" if required else "off",
        "contexts": list(required),
        "checks": [{"context": context, "app_id": app} for context, app in required.items()],
    }
    return Response(
        200,
        {
            "name": branch,
            "commit": commit,
            "_links": {"html": url, "self": url},
            "protected": branch in repo.protections or branch in repo.rulesets,
            "protection": {"enabled": branch in repo.protections, "required_status_checks": checks},
            "protection_url": f"{url}/protection",
        },
    )


@route("GET", REPO + "/rules/branches/(?P<branch>[^/]+)", "repos/get-branch-rules")
def _rules(call, branch):
    checks = [
        {"context": context} | ({"integration_id": app} if app else {})
        for context, app in call.repo.rulesets.get(branch, {}).items()
    ]
    parameters = {"required_status_checks": checks, "strict_required_status_checks_policy": False}
    rules = [{"type": "deletion"}, {"type": "required_status_checks", "parameters": parameters}]
    rules = rules if branch in call.repo.rulesets else []
    if queue := call.repo.merge_queues.get(branch):
        rules += [{"type": "merge_queue", "parameters": _queue_parameters(queue)}] * queue.in_ruleset
    source = {"ruleset_source_type": "Repository", "ruleset_source": call.repo.full_name, "ruleset_id": 1}
    return call.page(rules, lambda rule: rule | source)


def _queue_parameters(queue):
    return {
        "check_response_timeout_minutes": queue.timeout_minutes,
        "grouping_strategy": queue.strategy,
        "merge_method": queue.method.upper(),
        "min_entries_to_merge": 1,
        **dict.fromkeys(
            ("max_entries_to_build", "max_entries_to_merge", "min_entries_to_merge_wait_minutes"), 5
        ),
    }


@route("GET", REPO + "/contents/(?P<path>.+)", "repos/get-content")
def _content(call, path):
    git, url = call.repo.git, call.github.url + call.request.path
    listed = git.text("ls-tree", found(call.repo.tip()), "--", path).split()
    found(listed[1:2] == ["blob"])
    data = git.run("cat-file", "blob", listed[2])
    inline = len(data) <= _MAX_INLINE_BYTES
    return Response(
        200,
        {
            "type": "file",
            "name": path.rpartition("/")[2],
            "path": path,
            "sha": listed[2],
            "size": len(data),
            "encoding": "base64" if inline else "none",
            "content": base64.encodebytes(data).decode() if inline else "",
            "_links": dict.fromkeys(("git", "html", "self"), url),
            **dict.fromkeys(("url", "git_url", "html_url", "download_url"), url),
        },
    )
