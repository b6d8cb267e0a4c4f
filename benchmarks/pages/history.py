"""Fills a database with half a year of invented history, for `benchmarks.pages`.

Its newest pipelines are the same at any size: one of 300 stages and 10,000 entries with 5,000 failed tests,
one that reuses as many, and 50 that are running. The older ones run 20,000 different tests in turn.
"""

import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Text, cast, insert, literal, select
from sqlalchemy.orm import Session

from bot.pipeline_notes import LeftOutTests, Notes, StageEntry
from bot.store import models
from bot.store.database import Database
from bot.store.migrations.versions import v0005_search_and_accounts
from bot.store.models import Change, Job, Pipeline, Result, Shard, ShardEntry, TestRun
from bot.store.models.waivers import GridCell, WaiverFacts
from pipelines.worker.protocol.spec_and_report import JobSpec, TestReport

REPOSITORY = "org/project"
BRANCH = 1
LARGE = 100_000
REUSING = LARGE + 51
FAILED_JOB = f"job-{LARGE}-0"

_PLATFORMS = {"a100": 80, "l40s": 89, "h100": 90, "b200": 100, "rtx5090": 120}
_MODELS = ("llama", "nemotron", "gpt-oss-20b", "gpt-oss-120b", "qwen", "flux1", "wan")
_STAGES, _ENTRIES = 10, 20
_TESTS, _CHANGED_FILES = 20_000, 2_000
_WAIVERS = 2_000
_SPEC = JobSpec(id="job", stage="stage", local_repository="", clone_url="", commit="", platform="")
_TRACEBACK = "    assert torch.allclose(found, expected, atol=tolerance)\n" * 30

Rows = dict[type[models.Base], list[dict[str, Any]]]


def entry_name(number: int) -> str:
    return f"accuracy/test_{_MODELS[number % len(_MODELS)]}.py::TestSuite{number // 50}::test_case{number}"


def fill(database: Database, *, results: int) -> None:
    """Store this many old results beside the newest pipelines, unless the database is filled already."""
    now, rng = datetime.now(UTC), random.Random(6)
    count = results // (_STAGES * _ENTRIES)
    with database.write() as session:
        if session.get(Pipeline, LARGE):
            return
        changes = [{"id": BRANCH, "kind": "branch", "name": "main"}]
        changes += [{"id": n, "kind": "pull_request", "name": str(n)} for n in range(2, count + 60)]
        common = {"repository": REPOSITORY, "head": _commit(LARGE), "base_branch": "main"}
        session.execute(insert(Change), [change | common for change in changes])
        for number in range(1, count + 1):
            at = now - timedelta(days=180) * (1 - number / (count + 1))
            state = "aborted" if number <= min(201, count // 2) else "success"
            _store(session, _pipeline(number, at, state, _STAGES, _STAGES * _ENTRIES, rng))
        _store(session, _pipeline(LARGE, now - timedelta(hours=3), "failure", 300, 10_000, rng))
        for number in range(LARGE + 1, LARGE + 51):
            _store(session, _pipeline(number, now - timedelta(minutes=9), "running", 40, 0, rng))
        _derive_from_results(session)
        v0005_search_and_accounts.fill(session.connection())
        _store_reusing_pipeline(session, now, rng)
        _store(session, _overrides_and_flakes(count, now, rng))
        _store(session, _waivers(now, rng))
    # Otherwise PostgreSQL's autovacuum would do this during the measurement.
    if database.engine.dialect.name == "postgresql":
        database.directly(lambda connection: connection.execute("VACUUM ANALYZE"))


def _store(session: Session, rows: Rows) -> None:
    for model, values in rows.items():
        session.connection().execute(insert(model), values)


def _commit(number: int) -> str:
    return random.Random(number).randbytes(20).hex()


def _pipeline(number: int, at: datetime, state: str, stages: int, entries: int, rng: random.Random) -> Rows:
    change = BRANCH if number % 3 == 0 else 2 + number % LARGE // 4
    running = state == "running"
    own = {"change_id": change, "commit": _commit(number), "created_at": at}
    rows: Rows = defaultdict(list)
    rows[Pipeline].append(
        own
        | {"id": number, "command": "post-merge" if change == BRANCH else "run", "base_branch": "main"}
        | {"requested_by": "maintainer", "state": state, "decides": True}
        | {"summary": "running" if running else f"{entries} tests"}
        | {"gpu_seconds_spent": 0 if running else rng.uniform(600, 9_000)}
        | {"gpu_seconds_saved": 0 if running else rng.uniform(0, 20_000)}
        | {"ended_at": None if running else at + timedelta(minutes=50)}
    )
    for stage in range(stages):
        platform = list(_PLATFORMS)[stage % len(_PLATFORMS)]
        name, job = f"{platform.upper()}-PyTorch-{stage // len(_PLATFORMS) + 1}", f"job-{number}-{stage}"
        failed = state == "failure" and stage < 20
        job_state = rng.choice(("blocked", "ready", "submitted")) if running else "ended"
        shard_state = {"ended": "failed" if failed else "passed", "submitted": "running"}.get(job_state)
        start, took = at + timedelta(minutes=rng.uniform(0, 9)), rng.uniform(5, 40)
        place = {"pipeline_id": number, "platform": platform}
        rows[Shard].append(
            place
            | {"name": name, "stage": name.rpartition("-")[0], "phase": 1, "gpus": 1, "builds": ()}
            | {"state": shard_state or "planned"}
        )
        rows[Job].append(
            own
            | place
            | {"id": job, "shard": name, "gpus": 1, "position": stage, "high_priority": False}
            | {"spec": _SPEC, "fingerprints": {}, "state": job_state, "submitted_at": shard_state and start}
            | {"ended_at": None if running else start + timedelta(minutes=took + rng.uniform(0, 2))}
            | {"seconds": 0 if running else took * 60, "attempt": 2 if rng.random() < 0.02 else 1}
        )
        for position, index in enumerate(range(stage, entries, stages)):
            # A stage's first entry is in every pipeline, so that some tests have a long history.
            entry = entry_name((index + number * entries) % _TESTS if position else index)
            tests = _tests(entry, failed=failed and position < 10)
            rows[Result].append(
                own
                | place
                | {"job_id": job, "entry": entry, "fingerprint": rng.randbytes(32).hex(), "seconds": 30}
                | {"outcome": tests[0].outcome, "message": tests[0].message, "tests": tests}
            )
    return rows


def _tests(entry: str, *, failed: bool) -> tuple[TestReport, ...]:
    if not failed:
        return (TestReport(id=f"{entry}[0]", outcome="passed", seconds=30),)
    return tuple(
        TestReport(
            id=f"{entry}[{n}]", outcome="failed", message=f"max error is 0.{n + 1}", details=_TRACEBACK
        )
        for n in range(25)
    )


def _derive_from_results(session: Session) -> None:
    entry = {"shard_id": Shard.id, "entry": Result.entry, "fingerprint": Result.fingerprint}
    changed = cast((Job.pipeline_id + Job.position % 2) % _CHANGED_FILES, Text)
    entry |= {"action": literal("run"), "why": '["file","runtime/module' + changed + '.py"]'}
    entry |= {"job_id": Job.id, "result_id": Result.id}
    of_its_job = (Shard.pipeline_id == Job.pipeline_id) & (Shard.name == Job.shard)
    entries = (
        select(*entry.values()).select_from(Job).join(Shard, of_its_job).join(Result, Result.job_id == Job.id)
    )
    session.execute(insert(ShardEntry).from_select(list(entry), entries))
    run = {"result_id": Result.id, "repository": literal(REPOSITORY), "test": Result.entry + "[0]"}
    run |= {"sm": literal(80), "outcome": Result.outcome, "seconds": Result.seconds}
    session.execute(insert(TestRun).from_select(list(run), select(*run.values()).order_by(Result.id)))


def _store_reusing_pipeline(session: Session, now: datetime, rng: random.Random) -> None:
    """Store a green pipeline that reuses the large one's passes, and that edits a few tests."""
    rows = _pipeline(REUSING, now - timedelta(hours=1), "success", 300, 0, rng)
    edited = LeftOutTests(tests=(entry_name(9_000), entry_name(9_001)))
    rows[Pipeline][0]["notes"] = Notes(tests_to_confirm=(edited,))
    _store(session, {Pipeline: rows[Pipeline], Shard: rows[Shard]})
    entry = {"shard_id": Shard.id, "entry": Result.entry, "fingerprint": Result.fingerprint}
    entry |= {"action": literal("reused"), "result_id": Result.id}
    entries = select(*entry.values()).select_from(Job).join(Shard, Shard.name == Job.shard)
    entries = entries.join(Result, Result.job_id == Job.id).where(Result.outcome == "passed")
    entries = entries.where(Job.pipeline_id == LARGE, Shard.pipeline_id == REUSING)
    session.execute(insert(ShardEntry).from_select(list(entry), entries))


def _overrides_and_flakes(pipelines: int, now: datetime, rng: random.Random) -> Rows:
    overrides = [
        {"pipeline_id": 1 + n * 10 % pipelines, "kind": "skip", "who": "maintainer", "commit": _commit(n)}
        | {"reason": "the runners are down", "created_at": now, "owed_on_id": BRANCH, "paid_by_id": LARGE}
        | {"unproven": [StageEntry("A100-PyTorch", entry_name(e)) for e in range(200 if n else 10_000)]}
        for n in range(pipelines // 10)
    ]
    flakes = [
        {"repository": REPOSITORY, "test": f"{entry_name(n)}[0]", "sm": 90, "count": rng.randint(1, 40)}
        | {"last_at": now, "last_pipeline_id": LARGE}
        for n in range(pipelines)
    ]
    return {models.Override: overrides, models.Flake: flakes}


def _waivers(now: datetime, rng: random.Random) -> Rows:
    rows: Rows = defaultdict(list)
    lines = defaultdict(list)
    for line in range(1, _WAIVERS + 1):
        entry, model = entry_name(line), _MODELS[line % len(_MODELS)]
        platform, sm = rng.choice(list(_PLATFORMS.items())[2:])
        stage, reason = f"{platform.upper()}-PyTorch", f"https://example.org/bug/{line}"
        lines[model, sm].append(line)
        facts = WaiverFacts(
            line=line,
            text=f"full:sm{sm}/{entry} SKIP ({reason})",
            entry=entry,
            marker="SKIP",
            reason=reason,
            owner=None,
            expires=None,
            model_patterns=(),
            probed=(stage,),
            unprobed=(),
        )
        since = now - timedelta(days=rng.uniform(1, 180))
        rows[models.WaiverRecord].append(
            {"id": line, "change_id": BRANCH, "key": str(line), "facts": facts, "first_seen_at": since}
        )
        rows[models.ProbeStreak] += [
            {"waiver_id": line, "stage": stage, "sm": sm, "model": model, "count": rng.randint(1, 5)}
            | {"outcome": outcome, "message": "", "commit": _commit(line), "current": outcome == last}
            | {"first_at": since, "last_at": now}
            for last in [rng.choice(("passed", "failed"))]
            for outcome in ("failed", "passed")
        ]
    cells = tuple(
        GridCell(model=m, sm=sm, state="partly waived" if own else "covered", stages=(), lines=tuple(own))
        for m in _MODELS
        for sm in _PLATFORMS.values()
        for own in [lines[m, sm]]
    )
    grid = {"change_id": BRANCH, "commit": _commit(LARGE), "seen_at": now, "models": {}, "cells": cells}
    return rows | {models.WaiverGrid: [grid]}
