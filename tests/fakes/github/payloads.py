"""The fake's state as GitHub's JSON, with every field that the published description requires."""

import zlib

from tests.fakes.github.git import IDENTITY

NO_COMMIT = "0" * 40
_USER_LINKS = (
    "avatar events followers following gists organizations received_events repos starred subscriptions"
)
_REPOSITORY_LINKS = """archive assignees blobs branches collaborators comments commits compare contents
    contributors deployments downloads events forks git git_commits git_refs git_tags hooks issue_comment
    issue_events issues keys labels languages merges milestones notifications pulls releases ssh stargazers
    statuses subscribers subscription svn tags teams trees"""
_REPOSITORY_COUNTS = """forks forks_count open_issues open_issues_count size stargazers_count watchers
    watchers_count network_count subscribers_count"""
_REPOSITORY_FLAGS = "fork disabled has_downloads has_projects has_wiki has_pages has_discussions"
_REACTIONS = "total_count +1 -1 laugh confused heart hooray eyes rocket"


def timestamp(moment):
    return moment and moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _all(names, value):
    return dict.fromkeys(names.split(), value)


def _links(url, names):
    return {f"{name}_url": f"{url}/{name}" for name in names.split()}


def _identity(id, url):
    return {"id": id, "node_id": f"node{id}", "url": url}


def _times(created, updated=None):
    return {"created_at": timestamp(created), "updated_at": timestamp(updated or created)}


def _api(repo):
    return f"{repo.github.api_url}/repos/{repo.full_name}"


def _web(repo):
    return f"{repo.github.url}/{repo.full_name}"


def _association(repo, login):
    # GitHub shows an organization's private members this way, so the field says nothing about rights.
    return {"author_association": "CONTRIBUTOR" if login in repo.permissions else "NONE"}


def user(github, login):
    if login is None:
        return None
    url = f"{github.api_url}/users/{login}"
    return {
        **_identity(zlib.crc32(login.encode()), url),
        **_links(url, _USER_LINKS),
        "login": login,
        "type": "Bot" if login.endswith("[bot]") else "User",
        "html_url": f"{github.url}/{login}",
        "gravatar_id": "",
        "site_admin": False,
    }


def profile(github, login):
    return {
        **user(github, login),
        **_all("bio blog company email hireable location name", None),
        **_all("followers following public_gists public_repos", 0),
        **_times(github.now()),
    }


def app(github):
    return {
        "id": int(github.app_id),
        "node_id": "app",
        "slug": github.app_slug,
        "name": github.app_slug,
        "owner": user(github, "org"),
        "description": None,
        **_all("external_url html_url", f"{github.url}/apps/{github.app_slug}"),
        **_times(github.now()),
        "permissions": dict(github.app_permissions),
        "events": list(github.app_hook.events),
    }


def installation(repo, id):
    github, account = repo.github, user(repo.github, repo.owner)
    return {
        "id": id,
        "app_id": int(github.app_id),
        "app_slug": github.app_slug,
        # The description wants a user's fields and an enterprise's at once.
        "account": account | _all("name slug", repo.owner) | _times(repo.created_at),
        "target_id": account["id"],
        "target_type": "User",
        "repository_selection": "all",
        **_links(f"{github.api_url}/app/installations/{id}", "access_tokens html repositories"),
        **_all("single_file_name suspended_by", None),
        **_times(repo.created_at),
        **repo.app_rights,
        "suspended_at": timestamp(repo.created_at if repo.app_suspended else None),
    }


def repository(repo):
    return {
        **_identity(repo.id, _api(repo)),
        **_links(_api(repo), _REPOSITORY_LINKS),
        **_all(_REPOSITORY_COUNTS, 0),
        **_all(_REPOSITORY_FLAGS, False),
        **_all("description homepage language license mirror_url", None),
        **_times(repo.created_at),
        "name": repo.name,
        "full_name": repo.full_name,
        "owner": user(repo.github, repo.owner),
        "private": repo.private,
        "archived": repo.archived,
        "visibility": "private" if repo.private else "public",
        "html_url": _web(repo),
        "clone_url": repo.clone_url,
        "default_branch": repo.default_branch,
        "has_issues": True,
        "topics": [],
        "pushed_at": timestamp(repo.created_at),
    }


def _side(repo, owner, ref, sha):
    full_name = f"{owner}/{repo.name}"
    fork = {"full_name": full_name, "fork": True, "clone_url": f"{repo.github.url}/{full_name}.git"}
    return {
        "label": f"{owner}:{ref}",
        "ref": ref,
        "sha": sha,
        "user": user(repo.github, owner),
        "repo": repository(repo) | ({} if owner == repo.owner else fork),
    }


def _issue_fields(repo, number):
    """Return the fields that an issue and a pull request share."""
    pull = repo.pull_requests.get(number)
    author = (pull.author or "ghost") if pull else "maintainer"
    return {
        "number": number,
        "html_url": f"{_web(repo)}/{'pull' if pull else 'issues'}/{number}",
        "title": pull.title if pull else f"Issue {number}",
        "user": user(repo.github, author),
        "state": "closed" if pull and not pull.open else "open",
        "closed_at": timestamp(pull and pull.closed_at),
        "comments": len(repo.comments_on(number=number)),
        **(_times(pull.created_at, pull.updated_at) if pull else _times(repo.created_at)),
        **_association(repo, author),
        **_all("body assignee milestone active_lock_reason", None),
        **_all("labels assignees", []),
        **_all("locked draft", False),
    }


def pull_request(pull):
    repo = pull.repository
    url = f"{_api(repo)}/pulls/{pull.number}"
    links = "comments commits statuses issue review_comments review_comment"
    return {
        **_issue_fields(repo, pull.number),
        **_identity(pull.id, url),
        **_links(url, links + " diff patch"),
        "_links": _all(links + " html self", {"href": url}),
        "head": _side(
            repo, (pull.author or "ghost") if pull.from_fork else repo.owner, pull.branch, pull.head
        ),
        "base": _side(repo, repo.owner, pull.base, repo.tip(pull.base) or NO_COMMIT),
        "merged": pull.merge_commit is not None,
        "merged_at": timestamp(pull.merge_commit and pull.closed_at),
        "merge_commit_sha": pull.merge_commit,
        "mergeable_state": "unknown",
        "maintainer_can_modify": False,
        **_all("auto_merge mergeable merged_by", None),
        **_all("requested_reviewers requested_teams", []),
        # The bot asks git for these, so the fake does not count them.
        **_all("additions deletions changed_files commits review_comments", 0),
        **(_stack(pull) if pull.stack_base else {}),
    }


def _stack(pull):
    base = {"ref": pull.stack_base, "sha": pull.repository.tip(pull.stack_base)}
    return {"stack": {"base": base, **_all("id number", 1), **_all("position size", 2)}}


def listed_pull_request(pull):
    left_out = "merged mergeable mergeable_state merged_by additions deletions changed_files commits comments"
    return {name: value for name, value in pull_request(pull).items() if name not in left_out.split()}


def ref(repo, name):
    sha = repo.git.refs[name]
    commit = {"type": "commit", "sha": sha, "url": f"{_api(repo)}/git/commits/{sha}"}
    return {"ref": name, "node_id": name, "url": f"{_api(repo)}/git/{name}", "object": commit}


def comment(repo, comment):
    shared = {
        "body": comment.body,
        "user": user(repo.github, comment.author),
        "reactions": {"url": f"{_api(repo)}/reactions", **_all(_REACTIONS, 0)},
        **_times(comment.created_at, comment.updated_at),
        **_association(repo, comment.author),
    }
    if comment.commit:
        return shared | {
            **_identity(comment.id, f"{_api(repo)}/comments/{comment.id}"),
            "html_url": f"{_web(repo)}/commit/{comment.commit}#commitcomment-{comment.id}",
            "commit_id": comment.commit,
            **_all("position line path", None),
        }
    kind = "pull" if comment.number in repo.pull_requests else "issues"
    return shared | {
        **_identity(comment.id, f"{_api(repo)}/issues/comments/{comment.id}"),
        "html_url": f"{_web(repo)}/{kind}/{comment.number}#issuecomment-{comment.id}",
        "issue_url": f"{_api(repo)}/issues/{comment.number}",
        "performed_via_github_app": None,
    }


def _remark(pull, remark, anchor):
    """Return the fields that a review and a line comment share."""
    repo = pull.repository
    html_url, pull_url = (
        f"{_web(repo)}/pull/{pull.number}#{anchor}{remark.id}",
        f"{_api(repo)}/pulls/{pull.number}",
    )
    return {
        "id": remark.id,
        "node_id": f"node{remark.id}",
        "user": user(repo.github, remark.author),
        "body": remark.body,
        "commit_id": remark.commit,
        "html_url": html_url,
        "pull_request_url": pull_url,
        "_links": {"html": {"href": html_url}, **_all("pull_request self", {"href": pull_url})},
        **_association(repo, remark.author),
    }


def review(pull, review):
    details = {"state": "COMMENTED", "submitted_at": timestamp(review.created_at)}
    return _remark(pull, review, "pullrequestreview-") | details


def line_comment(pull, comment):
    url = f"{_api(pull.repository)}/pulls/comments/{comment.id}"
    return {
        **_remark(pull, comment, "discussion_r"),
        **_times(comment.created_at, comment.updated_at),
        **_all("pull_request_review_id position original_position line original_line", 1),
        **_all("start_line original_start_line start_side", None),
        "url": url,
        "path": "README.md",
        "diff_hunk": "@@ -1 +1 @@",
        "side": "RIGHT",
        "original_commit_id": comment.commit,
        "reactions": {"url": f"{url}/reactions", **_all(_REACTIONS, 0)},
    }


def status(repo, status):
    return {
        **_identity(status.id, f"{_api(repo)}/statuses/{status.commit}"),
        **_times(status.created_at),
        "state": status.state,
        "context": status.context,
        "description": status.description,
        "target_url": status.url,
        "creator": user(repo.github, status.author),
        "avatar_url": None,
    }


def check_run(run):
    repo = run.repository
    url, now = f"{_api(repo)}/check-runs/{run.id}", timestamp(repo.created_at)
    output = {"title": run.title, "summary": run.summary, "text": None}
    return {
        **_identity(run.id, url),
        "head_sha": run.commit,
        "name": run.name,
        "external_id": run.external_id,
        "html_url": f"{_web(repo)}/runs/{run.id}",
        "details_url": run.url or repo.github.url,
        "status": "completed" if run.conclusion else "in_progress",
        "conclusion": run.conclusion,
        "started_at": now,
        "completed_at": now if run.conclusion else None,
        "output": output
        | {"annotations_count": len(run.annotations), "annotations_url": f"{url}/annotations"},
        "check_suite": {"id": repo.id},
        "app": app(repo.github),
        # Empty for a fork's commit, so the bot must not depend on it.
        "pull_requests": [],
    }


def _event(repo, sender):
    return {"repository": repository(repo), "sender": user(repo.github, sender or "ghost")}


def comment_event(repo, changed, action):
    url = f"{_api(repo)}/issues/{changed.number}"
    issue = {
        **_issue_fields(repo, changed.number),
        **_identity(changed.number, url),
        **_links(url, "labels comments events"),
        "repository_url": _api(repo),
        "reactions": {"url": f"{url}/reactions", **_all(_REACTIONS, 0)},
    }
    if changed.number in repo.pull_requests:
        issue["pull_request"] = {"url": f"{_api(repo)}/pulls/{changed.number}", "html_url": issue["html_url"]}
    return {
        "action": action,
        "issue": issue,
        "comment": comment(repo, changed),
        **_event(repo, changed.author),
    }


def pull_request_event(pull, action):
    details = {"action": action, "number": pull.number, "pull_request": pull_request(pull)}
    return details | _event(pull.repository, pull.author)


def review_event(pull, changed, action):
    details = {"action": action, "review": review(pull, changed), "pull_request": listed_pull_request(pull)}
    return details | _event(pull.repository, changed.author)


def line_comment_event(pull, comment):
    details = {
        "action": "created",
        "comment": line_comment(pull, comment),
        "pull_request": listed_pull_request(pull),
    }
    return details | _event(pull.repository, comment.author)


def _commit(repo, sha):
    return {
        "id": sha,
        "tree_id": repo.git.text("rev-parse", f"{sha}^{{tree}}"),
        "message": "Change",
        "timestamp": timestamp(repo.github.now()),
        **_all("author committer", IDENTITY),
    }


def check_run_event(run, action, sender):
    return {"action": action, "check_run": check_run(run), **_event(run.repository, sender)}


def check_suite_event(run, action, sender):
    repo = run.repository
    suite = {
        **_identity(repo.id, f"{_api(repo)}/check-suites/{repo.id}"),
        **_times(repo.github.now()),
        **_all("head_branch before after", None),
        "head_sha": run.commit,
        "head_commit": _commit(repo, run.commit),
        "status": "completed",
        "conclusion": run.conclusion,
        "pull_requests": [],
        "app": app(repo.github) | {"events": []},
        "latest_check_runs_count": 1,
        "check_runs_url": f"{_api(repo)}/check-suites/{repo.id}/check-runs",
    }
    return {"action": action, "check_suite": suite, **_event(repo, sender)}


def merge_group_event(queue, group, action):
    repo = queue.repository
    details = {
        "head_sha": group.commit,
        "head_ref": f"refs/heads/{group.branch}",
        "base_sha": group.parent,
        "base_ref": f"refs/heads/{queue.base}",
        "head_commit": _commit(repo, group.commit),
    }
    return {"action": action, "merge_group": details, **_event(repo, "maintainer")}


def push_event(repo, ref, before, after, forced):
    return {
        "ref": ref,
        "before": before or NO_COMMIT,
        "after": after or NO_COMMIT,
        "created": before is None,
        "deleted": after is None,
        "forced": forced,
        "compare": f"{_web(repo)}/compare/{before or NO_COMMIT}...{after or NO_COMMIT}",
        "pusher": IDENTITY,
        # The bot asks git for these too.
        "commits": [],
        **_all("base_ref head_commit", None),
        **_event(repo, "maintainer"),
    }
