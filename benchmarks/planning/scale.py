"""Times planning on a large repository with a long history: `python -m benchmarks.planning.scale`.

Planning is all that `/bot run` does between fetching and storing: reading the commits' trees and catalog, the
static check, the fingerprints, the look-up of results and their records, and the shards. The baseline is what
no planner can avoid: listing the tree and loading the lists with the C loader.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

import yaml
from sqlalchemy import func, insert, select

from bot.commands.model import RunCommand
from bot.forges.base import FetchedRepository, Forge
from bot.service.context import ServiceContext
from bot.service.plan import make_plan
from bot.service.plan.revisions import read_revision
from bot.settings import Settings
from bot.store.database import Database
from bot.store.input_records import store_records
from bot.store.models import Change, Duration, Job, LatestResult, Pipeline, Result, StoredRecord
from pipelines.executors.local import LocalExecutor
from pipelines.git import Git
from pipelines.planning.fingerprints import reuse_key
from pipelines.planning.model import Plan
from pipelines.worker.observing.record_chain import RecordChain
from pipelines.worker.protocol.input_records import InputRecord
from pipelines.worker.protocol.spec_and_report import JobSpec

FILES, ENTRIES, RESULTS, MODELS, STAGES = 50_000, 10_000, 1_000_000, 50, 100
# Each test file reads this many files: a few of its own, its model's, and then the shared ones.
READS, OWN_READS = 3_000, 2
TARGET_SECONDS, TARGET_GROWTH = 3, 10
NOW = datetime.now(UTC)


def model_files(model: int) -> list[str]:
    return [f"models/model_{model}/file_{n}.py" for n in range(100)]


SHARED = [f"core/part_{n % 37}/file_{n}.py" for n in range(READS - OWN_READS - len(model_files(0)))]


def files(entries: int) -> Iterator[tuple[str, str]]:
    """Each stage lists one folder of test files, which all test one model."""
    yield from ((f"tests/stage_{n % STAGES}/test_{n}.py", "") for n in range(entries))
    code = [*SHARED, *(path for model in range(MODELS) for path in model_files(model))]
    others = (f"docs/part_{n % 37}/page_{n}.md" for n in range(FILES - ENTRIES - len(code)))
    yield from ((path, "0\n") for path in (*code, *others))
    for stage in range(STAGES):
        listed = {"version": "0.0.1", f"l0_{stage}": [{"tests": [f"stage_{stage}"]}]}
        yield f"test_lists/test-db/l0_{stage}.yml", yaml.safe_dump(listed)
    stages = [{"name": f"CPU-S{n}", "platform": "cpu", "list": f"l0_{n}", "shards": 3} for n in range(STAGES)]
    yield "test_lists/stages.yml", yaml.safe_dump({"version": 1, "platforms": {"cpu": {}}, "stages": stages})


def record_inputs(
    base: Plan, variables: Mapping[str, str]
) -> tuple[dict[str, InputRecord], list[tuple[str, ...]]]:
    """Return the records that the base's jobs would write, and each entry's ids."""
    records: dict[str, InputRecord] = {}
    root = RecordChain(records, "").keep(InputRecord(platform="cpu", environment=dict(variables)))
    ids = []
    for shard in base.shards:
        chain = RecordChain(records, root)
        for path in (*SHARED, *model_files(int(shard.stage.name.removeprefix("CPU-S")) % MODELS)):
            chain.add("imported", path)
        chain.link()
        for entry in shard.entries:
            test = f"tests/{entry.spec.text}"
            chain.add("read", f"{test}.json")
            ids.append((chain.keep(InputRecord(parent=chain.link()[0], read=(test,), test_files=(test,))),))
    return records, ids


def make_repository(path: Path, entries: int) -> tuple[str, str]:
    """Return a base, and a pull request's head that changes one model."""
    subprocess.run(["git", "init", "--quiet", "--bare", path], check=True)
    stream = []
    for changes in (files(entries), [(model_files(7)[0], "1\n")]):
        stream.append("commit refs/heads/main\ncommitter benchmark <benchmark@localhost> 0 +0000\ndata 0\n")
        stream += [f"M 100644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in changes]
    subprocess.run(["git", "-C", path, "fast-import", "--quiet"], input="".join(stream).encode(), check=True)
    return Git(path).run("rev-parse", "main~"), Git(path).run("rev-parse", "main")


def fill_history(context: ServiceContext, base: Plan, commit: str) -> None:
    """Store a pass for each of the base's entries, on top of earlier results of the base and of others."""
    entries = [entry for shard in base.shards for entry in shard.entries]
    spec = JobSpec(id="job", stage="", local_repository="", clone_url="", commit=commit, platform="cpu")
    common = {"commit": commit, "created_at": NOW}
    with context.database.write() as session:
        session.add(
            Pipeline(
                id=1,
                change_id=1,
                command="post-merge",
                base_branch="main",
                requested_by="",
                state="success",
                **common,
            )
        )
        session.flush()
        common |= {"pipeline_id": 1, "platform": "cpu"}
        session.add(
            Job(
                id="job",
                change_id=1,
                shard="",
                gpus=0,
                position=0,
                high_priority=False,
                spec=spec,
                fingerprints={},
                state="ended",
                **common,
            )
        )
        session.flush()
        common |= {"job_id": "job", "outcome": "passed", "message": "", "seconds": 60, "tests": ()}
        older = RESULTS - len(entries)
        for start in range(0, older, 50_000):
            rows = [
                {
                    "change_id": 1 + n % 3,
                    "entry": entries[n % len(entries)].spec.text,
                    "fingerprint": f"{os.urandom(16).hex()}..{n:032x}",
                    **common,
                }
                for n in range(start, min(start + 50_000, older))
            ]
            session.connection().execute(insert(Result), rows)
        records, ids = record_inputs(base, base.variables["cpu"])
        store_records(session, list(records.values()), now=NOW)
        newest = [
            {"change_id": 1, "entry": e.spec.text, "fingerprint": e.fingerprint, **common}
            | {"reuse_key": reuse_key(e.fingerprint), "inputs": inputs}
            for e, inputs in zip(entries, ids, strict=True)
        ]
        session.connection().execute(insert(Result), newest)
        keys = [{"platform": "cpu", "entry": entry.spec.text} for entry in entries]
        session.execute(
            insert(LatestResult),
            [k | {"change_id": 1, "result_id": older + n} for n, k in enumerate(keys, 1)],
        )
        session.execute(insert(Duration), [key | {"repository": "r", "seconds": 60} for key in keys])


def best_of(work: Callable[[], object]) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(once() for _ in range(5))


def measure(folder: Path, entries: int) -> float:
    path = folder / "repository"
    base, head = make_repository(path, entries)
    settings = Settings(home=folder, database_url=None)
    # Planning asks the forge nothing.
    forge = cast(Forge, None)
    context = ServiceContext(
        settings=settings, database=Database(settings.database), forge=forge, executor=LocalExecutor(folder)
    )
    with context.database.write() as session:
        branch = Change(id=1, repository="r", kind="branch", name="main", base_branch="main")
        change, other = (
            Change(id=n, repository="r", kind="pull_request", name=str(n), base_branch="main") for n in (2, 3)
        )
        session.add_all([branch, change, other])

    def plan(of: Change, commit: str) -> Plan:
        fetched = FetchedRepository(path=path, clone_url="", branch_tip=base)
        revision = read_revision(fetched, commit, is_base=of is branch, trusted=False, today=NOW.date())
        revision.notes(NOW.date())
        requests = make_plan.requests_for_run(
            context, revision, make_plan.choose(revision, RunCommand().selection), RunCommand()
        )
        return make_plan.make_plan(context, of, revision, requests)

    lists = [text for name, text in files(entries) if name.startswith("test_lists/")]

    def unavoidable() -> None:
        Git(path).run("ls-tree", "-r", "-z", head)
        for text in lists:
            yaml.load(text, yaml.CSafeLoader)

    fill_history(context, plan(branch, base), base)
    to_run = len(plan(change, head).wanted)
    if to_run != (wanted := (entries + STAGES) // MODELS):
        raise SystemExit(f"the plan is wrong: {to_run} entries would run, not {wanted}")
    seconds, baseline = best_of(lambda: plan(change, head)), best_of(unavoidable)
    with context.database.read() as session:
        size = session.scalars(select(func.sum(func.length(StoredRecord.content)))).one()
    print(
        f"{entries:>7,} test files: {seconds:.2f} s, {seconds / baseline:.1f} times the baseline's "
        f"{baseline:.2f} s; their records take {size / 1e6:.1f} MB"
    )
    return seconds


def main() -> int:
    print(f"{FILES:,} files, {RESULTS:,} stored results, best of 5; load average {os.getloadavg()[0]:.1f}")
    times = []
    for entries in (ENTRIES, 10 * ENTRIES):
        with tempfile.TemporaryDirectory() as folder:
            times.append(measure(Path(folder), entries))
    growth = times[1] / times[0]
    print(
        f"{times[0]:.2f} s (target: under {TARGET_SECONDS}); {growth:.1f} times as long at 10 "
        "times the entries"
    )
    return 0 if times[0] < TARGET_SECONDS and growth <= TARGET_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
