"""The REST operations that the bot uses, with GitHub's rules, and git's fetch over HTTP."""

import gzip
import re
import zlib
from datetime import datetime
from urllib.parse import unquote, urlencode

from tests.fakes.github import auth, payloads
from tests.fakes.github.openapi import API_VERSION
from tests.fakes.github.repository import Status
from tests.fakes.github.server import Refusal, Response

REPO = r"/(?:repos/(?P<repo>[^/]+/[^/]+)|repositories/(?P<repo_id>\d+))"
_GIT = re.compile(r"/(?P<repo>[^/]+/[^/]+)\.git/(info/refs|git-upload-pack)")
_ROLES = {"maintain": "write", "triage": "read"}
ROUTES = []


def route(method, path, operation):
    def register(handler):
        ROUTES.append((method, re.compile(path), operation, handler))
        return handler

    return register


def resolve(github, request):
    """Identify the request's operation, and return a function that performs it."""
    if match := _GIT.fullmatch(request.path):
        request.operation = "git"
        return lambda: _upload_pack(Call(github, request, match["repo"]))
    if request.path.startswith(github.prefix + "/"):
        for method, pattern, operation, handler in ROUTES:
            if method == request.method and (
                match := pattern.fullmatch(request.path.removeprefix(github.prefix))
            ):
                request.operation = operation
                parts = {
                    name: unquote(value) for name, value in match.groupdict().items() if value is not None
                }
                name = parts.pop("repo", None) or parts.pop("repo_id", None)
                return lambda: handler(Call(github, request, name), **parts)
    return lambda: found(None)


class Call:
    """An authenticated request."""

    def __init__(self, github, request, repository_name):
        self.github = github
        self.request = request
        self.caller = None
        if not request.headers.get("user-agent"):
            raise Refusal(403, "Request forbidden by administrative rules: no User-Agent header")
        if request.operation.startswith("apps/"):
            auth.require_app(github, request)
        else:
            self.caller = auth.caller(github, request)
        if request.headers.get("x-github-api-version", API_VERSION) != API_VERSION:
            raise Refusal(400, "Unsupported 'X-GitHub-Api-Version' header")
        if repository_name:
            self.repo = found(github.find_repository(repository_name))
            found(self.caller is None or self.caller.sees(self.repo))
            if repository_name.lower() in self.repo.former_names and request.operation != "git":
                raise self._moved(repository_name)
            if self.caller:
                auth.require_permission(github, self.caller, self.repo, request.operation)

    def _moved(self, old_name):
        path = self.request.path.replace(f"/repos/{old_name}", f"/repositories/{self.repo.id}", 1)
        url = self.github.url + path + (f"?{urlencode(self.request.query)}" if self.request.query else "")
        return Refusal(
            301 if self.request.method == "GET" else 307, "Moved Permanently", headers={"Location": url}
        )

    def comment_body(self):
        body = self.request.json.get("body")
        if not isinstance(body, str) or not body.strip():
            raise invalid("body", "Body cannot be blank")
        if len(body) > 65_536:
            raise invalid("body", "Body is too long (maximum is 65536 characters)")
        return body

    def issue(self, number):
        found(0 < int(number) <= self.repo.last_number)
        return int(number)

    def commit(self, sha):
        if not re.fullmatch("[0-9a-f]{40}", sha) or not self.repo.git.has_commit(sha):
            raise Refusal(422, f"No commit found for SHA: {sha}")
        return sha

    def since(self, comments):
        since = self.request.query.get("since")
        return [c for c in comments if since is None or c.updated_at >= datetime.fromisoformat(since)]

    def page(self, items, show=None):
        query = self.request.query
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        last = max(1, -(-len(items) // size))
        targets = {"prev": page - 1, "first": 1} if page > 1 else {}
        targets |= {"next": page + 1, "last": last} if page < last else {}
        url = self.github.url + self.request.path
        link = ", ".join(
            f'<{url}?{urlencode(query | {"page": n})}>; rel="{rel}"' for rel, n in targets.items()
        )
        show = show or (lambda comment: payloads.comment(self.repo, comment))
        shown = [show(item) for item in items[(page - 1) * size : page * size]]
        return Response(200, shown, {"Link": link} if link else {})


def found(thing):
    if not thing:
        raise Refusal(404, "Not Found")
    return thing


def invalid(field, message):
    return Refusal(422, "Validation Failed", errors=[{"code": "custom", "field": field, "message": message}])


def _installation_id(repo):
    return zlib.crc32(repo.owner.lower().encode())


@route("GET", "/user", "users/get-authenticated")
def _user(call):
    if call.caller.repositories is not None:
        raise Refusal(403, "Resource not accessible by integration")
    github = call.github
    scopes = {"X-OAuth-Scopes": ", ".join(github.token_scopes)} if github.token_permissions is None else {}
    return Response(200, payloads.profile(github, call.caller.login), scopes)


@route("GET", "/app", "apps/get-authenticated")
def _app(call):
    return Response(200, payloads.app(call.github))


@route("GET", REPO + "/installation", "apps/get-repo-installation")
def _installation(call):
    found(call.repo.app_installed)
    return Response(200, payloads.installation(call.repo, _installation_id(call.repo)))


@route("POST", r"/app/installations/(?P<id>\d+)/access_tokens", "apps/create-installation-access-token")
def _installation_token(call, id):
    repositories = found([r for r in call.github.repositories.values() if _installation_id(r) == int(id)])
    if names := call.request.body and call.request.json.get("repositories"):
        repositories = [repo for repo in repositories if repo.name.lower() in map(str.lower, names)]
        if len(repositories) < len(names):
            raise Refusal(422, "There is at least one repository that does not exist or is not accessible")
    if ids := call.request.body and call.request.json.get("repository_ids"):
        repositories = found([repo for repo in repositories if repo.id in ids])
    token, expires_at = auth.issue_token(call.github, repositories)
    return Response(201, {"token": token, "expires_at": payloads.timestamp(expires_at)})


@route("GET", REPO, "repos/get")
def _repository(call):
    repo, login = call.repo, call.caller.login
    rights = {"admin": repo.permissions.get(login) == "admin", "push": repo.can_write(login), "pull": True}
    return Response(200, payloads.repository(repo) | {"permissions": rights})


@route("GET", REPO + r"/pulls/(?P<number>\d+)", "pulls/get")
def _pull_request(call, number):
    return Response(200, payloads.pull_request(found(call.repo.pull_requests.get(int(number)))))


@route("GET", REPO + "/pulls", "pulls/list")
def _pull_requests(call):
    query = call.request.query
    state, order = query.get("state", "open"), query.get("sort", "created")
    pulls = [
        pull for pull in call.repo.pull_requests.values() if state == "all" or pull.open == (state == "open")
    ]
    pulls.sort(key=lambda pull: getattr(pull, order + "_at"))
    if query.get("direction", "desc" if order == "created" else "asc") == "desc":
        pulls.reverse()
    return call.page(pulls, payloads.listed_pull_request)


@route("GET", REPO + "/git/matching-refs/(?P<ref>.*)", "git/list-matching-refs")
def _matching_refs(call, ref):
    refs = sorted(name for name in call.repo.git.refs if name.startswith(f"refs/{ref}"))
    return Response(200, [payloads.ref(call.repo, name) for name in refs])


@route("GET", REPO + "/collaborators/(?P<login>[^/]+)/permission", "repos/get-collaborator-permission-level")
def _permission(call, login):
    if not re.fullmatch(r"[\w-]+(\[bot\])?", login):
        raise Refusal(404, f"{login} is not a user")
    roles = {name.lower(): role for name, role in call.repo.permissions.items()}
    role = roles.get(login.lower(), "none" if call.repo.private else "read")
    user = payloads.user(call.github, login) | {"role_name": role}
    return Response(200, {"permission": _ROLES.get(role, role), "role_name": role, "user": user})


@route("GET", REPO + "/issues/comments", "issues/list-comments-for-repo")
def _repository_comments(call):
    query = call.request.query
    comments = call.since(comment for comment in call.repo.comments.values() if comment.number is not None)
    if "sort" in query:
        comments.sort(key=lambda comment: getattr(comment, query["sort"] + "_at"))
        if query.get("direction") != "asc":
            comments.reverse()
    return call.page(comments)


@route("GET", REPO + r"/issues/(?P<number>\d+)/comments", "issues/list-comments")
def _issue_comments(call, number):
    return call.page(call.since(call.repo.comments_on(number=call.issue(number))))


@route("GET", REPO + r"/pulls/(?P<number>\d+)/reviews", "pulls/list-reviews")
def _reviews(call, number):
    pull = found(call.repo.pull_requests.get(int(number)))
    return call.page(pull.reviews, lambda review: payloads.review(pull, review))


@route("GET", REPO + r"/pulls/(?P<number>\d+)/comments", "pulls/list-review-comments")
def _line_comments(call, number):
    pull = found(call.repo.pull_requests.get(int(number)))
    return call.page(call.since(pull.line_comments), lambda comment: payloads.line_comment(pull, comment))


@route("GET", REPO + "/commits/(?P<sha>[^/]+)/comments", "repos/list-comments-for-commit")
def _commit_comments(call, sha):
    return call.page(call.repo.comments_on(commit=sha))


@route("POST", REPO + r"/issues/(?P<number>\d+)/comments", "issues/create-comment")
def _create_issue_comment(call, number):
    comment = call.repo.add_comment(call.comment_body(), author=call.caller.login, number=call.issue(number))
    return Response(201, payloads.comment(call.repo, comment))


@route("POST", REPO + "/commits/(?P<sha>[^/]+)/comments", "repos/create-commit-comment")
def _create_commit_comment(call, sha):
    comment = call.repo.add_comment(call.comment_body(), author=call.caller.login, commit=call.commit(sha))
    return Response(201, payloads.comment(call.repo, comment))


@route("PATCH", REPO + r"/issues/comments/(?P<id>\d+)", "issues/update-comment")
@route("PATCH", REPO + r"/comments/(?P<id>\d+)", "repos/update-commit-comment")
def _update_comment(call, id):
    comment = found(call.repo.comments.get(int(id)))
    found((comment.commit is None) == call.request.operation.startswith("issues/"))
    call.repo.change_comment(comment, call.comment_body(), editor=call.caller.login)
    return Response(200, payloads.comment(call.repo, comment))


@route("DELETE", REPO + r"/issues/comments/(?P<id>\d+)", "issues/delete-comment")
@route("DELETE", REPO + r"/comments/(?P<id>\d+)", "repos/delete-commit-comment")
def _delete_comment(call, id):
    comment = found(call.repo.comments.get(int(id)))
    found((comment.commit is None) == call.request.operation.startswith("issues/"))
    del call.repo.comments[comment.id]
    return Response(204)


@route("GET", REPO + "/commits/(?P<sha>[^/]+)/statuses", "repos/list-commit-statuses-for-ref")
def _statuses(call, sha):
    newest_first = [status for status in reversed(call.repo.all_statuses) if status.commit == sha]
    return call.page(newest_first, lambda status: payloads.status(call.repo, status))


@route("POST", REPO + "/statuses/(?P<sha>[^/]+)", "repos/create-commit-status")
def _create_status(call, sha):
    given = call.request.json
    context, description, url = (
        given.get("context", "default"),
        given.get("description"),
        given.get("target_url"),
    )
    if given.get("state") not in ("error", "failure", "pending", "success"):
        raise invalid("state", "state is not included in the list")
    if len(description or "") > 140:
        raise invalid("description", "description is too long (maximum is 140 characters)")
    if any(ord(character) > 0xFFFF for character in description or ""):
        raise invalid("description", "description doesn't accept 4-byte Unicode")
    if url and not url.startswith(("http://", "https://")):
        raise invalid("target_url", "target_url must use http(s) scheme")
    if len(call.repo.statuses(sha, context)) >= 1000:
        raise invalid("context", "This SHA and context has reached the maximum number of statuses.")
    status = Status(
        id=call.github.next_id(),
        commit=call.commit(sha),
        context=context,
        state=given["state"],
        description=description,
        url=url,
        author=call.caller.login,
        created_at=call.github.now(),
    )
    call.repo.all_statuses.append(status)
    return Response(201, payloads.status(call.repo, status))


def _upload_pack(call):
    request = call.request
    protocol = request.headers.get("git-protocol", "")
    command = ["upload-pack", "--stateless-rpc", str(call.repo.path)]
    if request.method == "GET":
        body = b"001e# service=git-upload-pack\n0000"
        body += call.repo.git.run(*command, "--advertise-refs", GIT_PROTOCOL=protocol)
        return Response(200, body, {"Content-Type": "application/x-git-upload-pack-advertisement"})
    wanted = (
        gzip.decompress(request.body) if request.headers.get("content-encoding") == "gzip" else request.body
    )
    body = call.repo.git.run(*command, stdin=wanted, GIT_PROTOCOL=protocol)
    return Response(200, body, {"Content-Type": "application/x-git-upload-pack-result"})
