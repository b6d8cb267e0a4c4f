"""What must hold after a chaos run. Where possible, it is judged by what GitHub and Jenkins have seen."""

import json
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime

from sqlalchemy import func, select

from bot.store.models import Change, Cursor, InboxEvent, Job, Message, Pipeline
from tests.bot.jenkins_project import ENTRIES
from tools.chaos.contributors import head_of

_START = re.compile(r"PR_Github #(\d+) \[ \S+ \] triggered by Bot\..*#issuecomment-(\d+)\)")
_VERDICT = re.compile(r"PR_Github #(\d+) \[ \S+ \] completed with state (\w+)")
_OVERRIDES = {"Testing skipped": "/bot skip", "reused by": "/bot reuse-pipeline"}


def polled_at(database):
    with database.read() as session:
        return session.scalar(select(Cursor.polled_at))


def has_work_due(database):
    now = datetime.now(UTC)
    waiting = (InboxEvent.handled_at.is_(None) & (InboxEvent.due_at <= now), Message.due_at <= now)
    with database.read() as session:
        return any(
            session.scalar(select(func.count()).where(one)) for one in (*waiting, Job.state == "ready")
        )


def pending(database, jenkins):
    conditions = {
        "events": InboxEvent.handled_at.is_(None),
        "messages": Message.due_at.is_not(None),
        "pipelines": Pipeline.state == "running",
        "jobs": Job.state != "ended",
    }
    with database.read() as session:
        left = {name: session.scalar(select(func.count()).where(one)) for name, one in conditions.items()}
    left |= {"builds": len(jenkins.running), "queue items": len(jenkins.queue)}
    return [f"{count} {name} are pending" for name, count in left.items() if count]


def findings(contributors, jenkins, database, logs, counts):
    found = pending(database, jenkins)
    for pr in contributors.pull_requests:
        found += [f"#{pr.number}: {text}" for text in _conversation(pr, contributors.commands[pr], counts)]
    found += _builds(jenkins, database, counts)
    found += _greens(contributors, jenkins, counts)
    found += _last_statuses(contributors, database)
    found += differences(contributors.repo, database)
    if "Traceback" in logs:
        found.append(f"a replica logged a bug: {logs[logs.index('Traceback') :][:3000]}")
    return found


def differences(repo, database):
    """Compare the bot's comments, and each commit's latest status, with the stored messages."""
    with database.read() as session:
        messages = session.scalars(select(Message)).all()
    with repo.github.lock:
        comments = {str(c.id): c.body for c in repo.comments.values() if c.author == repo.github.bot_login}
        statuses = {(s.commit, s.context): (s.state, s.description) for s in repo.all_statuses}
    found = []
    for message in messages:
        if message.status is None:
            shown, stored = comments.pop(message.remote_id, None), f"{message.body}\n\n{message.marker}"
        else:
            shown = statuses.pop((message.commit, message.status.context), None)
            stored = (message.status.state, message.status.description)
        if shown != stored:
            found.append(f"{message.key} is stored as {stored!r}, and GitHub shows {shown!r}")
    return found + [f"GitHub shows {extra!r}, which is not stored" for extra in (comments | statuses).items()]


def _conversation(pr, commands, counts):
    """Each command has either one plain reply, or one pipeline with one start and one verdict."""
    replies = pr.replies
    starts = [match.groups() for reply in replies if (match := _START.match(reply))]
    verdicts = [match.groups() for reply in replies if (match := _VERDICT.match(reply))]
    counts["replies"] += len(replies)
    counts["commands refused for a later one"] += sum("after a later command" in reply for reply in replies)
    counts.update(f"verdicts {state}" for _, state in verdicts)

    if len({reply.rpartition("<!--")[2] for reply in replies}) < len(replies):
        yield "a reply is doubled"
    if len({comment for _, comment in starts}) < len(starts):
        yield "a command has two pipelines"
    if Counter(number for number, _ in starts) != Counter(number for number, _ in verdicts):
        yield "the starts and the verdicts do not pair up"
    if (answered := len(replies) - len(verdicts)) != len(commands):
        yield f"{len(commands)} commands have {answered} answers"
    if any("could not be carried out" in reply for reply in replies):
        yield "a command was given up"


def _builds(jenkins, database, counts):
    counts["builds"] = sum(map(len, jenkins.builds.values()))
    yield from (f"job {job} has several builds" for job in jenkins.doubled)
    with database.read() as session:
        # This Jenkins loses nothing, so a second attempt would spend a GPU twice.
        lost = select(Job.id, Job.error).filter_by(infrastructure=True, stop_requested_at=None)
        yield from (f"job {job} was taken for lost: {error}" for job, error in session.execute(lost))


def _greens(contributors, jenkins, counts):
    """Every green that was ever shown rests on passes of the same code, or on a command to override."""
    passed = defaultdict(set)
    for build in (build for builds in jenkins.builds.values() for build in builds):
        if head_of(build.spec) in contributors.code and "report.json" in build.artifacts:
            entries = json.loads(build.artifacts["report.json"])["entries"]
            passed[contributors.code[head_of(build.spec)]] |= {
                e["entry"] for e in entries if e["outcome"] == "passed"
            }
    for status in contributors.repo.all_statuses:
        if status.state != "success" or status.context != "stagebot":
            continue
        counts["greens"] += 1
        given = [
            c.body
            for c in contributors.commands[contributors.owner[status.commit]]
            if c.created_at <= status.created_at
        ]
        override = next((words for sign, words in _OVERRIDES.items() if sign in status.description), None)
        if override is not None:
            right = any(body.startswith(override) for body in given)
        else:
            right = not contributors.is_broken(status.commit) and passed[
                contributors.code[status.commit]
            ] >= set(ENTRIES)
        if not right:
            yield f"{status.commit} was wrongly green: {status.description}"


def _last_statuses(contributors, database):
    """A head shows the outcome of its last full run or override, if that was against its present base."""
    with database.read() as session:
        for pr in (pr for pr in contributors.pull_requests if pr.open):
            deciding = select(Pipeline).join(Change).where(Change.name == str(pr.number), Pipeline.decides)
            last = session.scalar(deciding.where(Pipeline.commit == pr.head).order_by(Pipeline.id.desc()))
            state = (
                last.state if last and last.base_branch == pr.base and last.state != "aborted" else "pending"
            )
            if pr.status is None or pr.status.state != state or pr.status.description.endswith("running"):
                yield f"#{pr.number} should be {state}, and shows {pr.status}"
    repo = contributors.repo
    shown = [status.state for status in repo.statuses(repo.tip(), "stagebot/post-merge")]
    if repo.tip() != repo.tip("release") and shown[-1:] != ["success"]:
        yield f"the tip of main has the post-merge statuses {shown}"
