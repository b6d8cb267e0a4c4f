"""Keeps a replay's pipelines in the service's own tables, so that its rules decide which results vouch."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count

from sqlalchemy import create_engine, insert, update
from sqlalchemy.orm import Session

from bot.pipeline_notes import GroupNotes, Notes, QueuedPullRequest
from bot.store.changes import ensure_change
from bot.store.input_records import store_records
from bot.store.landings import land_group, land_pull_request
from bot.store.merge_groups import group_sources
from bot.store.models import ChangeKind, Job, Pipeline, Result
from bot.store.models.base import Base
from bot.store.reusable_results import retire_old_results
from pipelines.planning.fingerprints import reuse_key
from pipelines.planning.model import PlannedShard
from pipelines.worker.protocol.input_records import InputRecord, record_id
from pipelines.worker.protocol.spec_and_report import JobSpec

BASE = "main"
_REPOSITORY = "org/project"
_START = datetime(2027, 1, 1, tzinfo=UTC)


def moment(minutes: float) -> datetime:
    return _START + timedelta(minutes=minutes)


class Store:
    def __init__(self) -> None:
        # The garbage collector closes the connection, in whichever thread it happens to run.
        engine = create_engine("sqlite://", connect_args={"check_same_thread": False})
        Base.metadata.create_all(engine)
        self.session = Session(engine)
        self._job_ids = count(1)

    def add_pipeline(
        self,
        kind: ChangeKind,
        name: str,
        *,
        head: str,
        tested: str,
        held: Sequence[QueuedPullRequest],
        now: float,
    ) -> Pipeline:
        """Add a running pipeline. `held` is the pull requests of a merge group."""
        change = ensure_change(self.session, _REPOSITORY, kind, name)
        change.head, change.base_branch = head, BASE
        pipeline = Pipeline(
            change=change,
            command={"pull_request": "run", "merge_group": "merge-group", "branch": "post-merge"}[kind],
            commit=head,
            merge_commit=tested if tested != head else None,
            base_branch=BASE,
            requested_by="replay",
            state="running",
            notes=Notes(group=GroupNotes(pull_requests=tuple(held), tree=head) if held else None),
            created_at=moment(now),
        )
        self.session.add(pipeline)
        self.session.flush()
        if held:
            change.sources = group_sources(self.session, _REPOSITORY, BASE, held)
        return pipeline

    def add_job(self, pipeline: Pipeline, shard: PlannedShard, fingerprints: Mapping[str, str]) -> str:
        job_id, platform, commit = str(next(self._job_ids)), shard.stage.platform.name, pipeline.tested_commit
        shared = {"id": job_id, "platform": platform, "commit": commit}
        row = shared | {
            "change_id": pipeline.change_id,
            "pipeline_id": pipeline.id,
            "shard": shard.name,
            "gpus": shard.gpus,
            "position": 0,
            "high_priority": False,
            "spec": JobSpec(**shared, stage=shard.stage.name, local_repository="", clone_url=""),
            "fingerprints": dict(fingerprints),
            "state": "submitted",
            "created_at": pipeline.created_at,
        }
        self.session.connection().execute(insert(Job), row)
        return job_id

    def end_job(
        self,
        job: str,
        pipeline: Pipeline,
        platform: str,
        results: Sequence[tuple[str, str, bool, InputRecord]],
        now: float,
    ) -> None:
        """Store each finished entry's text, fingerprint, whether it passed, and what it read."""
        connection = self.session.connection()
        connection.execute(update(Job).filter_by(id=job).values(state="ended"))
        shared = {
            "change_id": pipeline.change_id,
            "pipeline_id": pipeline.id,
            "job_id": job,
            "commit": pipeline.tested_commit,
            "platform": platform,
            "message": "",
            "seconds": 0,
            "tests": (),
            "created_at": moment(now),
        }
        rows = [
            shared
            | {"entry": entry, "fingerprint": key, "outcome": "passed" if passed else "failed"}
            | {"reuse_key": reuse_key(key), "inputs": (record_id(record),)}
            for entry, key, passed, record in results
        ]
        if rows:
            connection.execute(insert(Result), rows)
            store_records(self.session, [record for *_, record in results], now=moment(now))
            retire_old_results(
                self.session,
                Result.change_id == pipeline.change_id,
                {reuse_key(key) for _, key, *_ in results},
            )

    def land(self, pipeline: Pipeline) -> None:
        """Record that a pull request's head, or a merge group, is now part of the base."""
        if pipeline.notes.group:
            land_group(self.session, pipeline)
        else:
            land_pull_request(self.session, pipeline.change, head=pipeline.commit, base_branch=BASE)
