"""A simulated month of pull requests. The assumptions below were fixed before the first run."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import yaml

from benchmarks.planning.reuse.merge_queue import NEW_FILE, Edits, Entry, MergeQueue, merged, reverted
from benchmarks.planning.reuse.replay import Commit, Replay, Run, Tally
from benchmarks.planning.reuse.store import BASE
from bot.pipeline_notes import QueuedPullRequest
from pipelines.catalog.load import load_catalog, load_table
from pipelines.planning.trees import Tree
from pipelines.worker.protocol.input_records import InputRecord

DAYS, PULL_REQUESTS = 30, 300
# Each model has three test files, and uses two kernels, each of which has one. All run on three GPU types.
MODELS, KERNELS, PLATFORMS = 16, 8, ("H100", "B200", "L40S")
# What a pull request is about. A change to the shared core affects every test.
SUBJECTS = {"model": 45, "kernel": 15, "core": 20, "tests": 10, "docs": 10}
# After its first run it gets 0 to 4 further pushes, a few hours apart, each followed by `/bot run`.
FOLLOW_UPS = {"rework": 45, "docs": 20, "rebase": 35}
HOURS_BETWEEN_PUSHES = 5
# The share of new code that breaks one of its tests, and is mended in the next push.
BUG_SHARE = 0.25
# The share of runs during which someone comments `/bot run` again.
REPEAT_SHARE = 0.15
# The share of entries that fail for no reason, after retries within the job. The author runs again, or
# enters the merge queue again.
FLAKE_SHARE = 0.002
MINUTES_TO_NOTICE = 30
# A pull request enters the merge queue when its last push is green. This share is reverted, past the queue.
REVERT_SHARE, MINUTES_TO_REVERT = 0.04, 360
# Merges within this time of a post-merge pipeline's start share the next one.
POST_MERGE_MINUTES = 240


class Push(NamedTuple):
    at: float
    number: int
    version: int
    # All that the pull request changes, after this push.
    files: Edits
    rebased: bool
    again_after: float | None
    merges: bool


@dataclass
class _Files:
    texts: Mapping[str, str]

    def read(self, path: str, *, limit: int) -> bytes | None:
        return self.texts[path].encode() if path in self.texts else None

    def under(self, folder: str) -> list[str]:
        return sorted(path for path in self.texts if path.startswith(folder))


class Month:
    """With `wrong_share`, that share of the bugs in a model break another model, which no rule foresees."""

    def __init__(self, seed: int, *, wrong_share: float = 0, pull_requests: int = PULL_REQUESTS) -> None:
        self._seed, self._wrong_share, self._pull_requests = seed, wrong_share, pull_requests
        models = {f"models/m{m}.py": [f"test_m{m}_{n}.py" for n in "abc"] for m in range(MODELS)}
        self._tests = [test for tests in models.values() for test in tests] + [
            f"test_k{k}.py" for k in range(KERNELS)
        ]
        self._users = dict(models)
        for k in range(KERNELS):
            using = [m for m in range(MODELS) if k in (m % KERNELS, (m * 3 + 1) % KERNELS)]
            self._users[f"kernels/k{k}.py"] = [
                f"test_k{k}.py",
                *(t for m in using for t in models[f"models/m{m}.py"]),
            ]
        table = {
            "version": 1,
            "platforms": {name: {"gpu": name} for name in PLATFORMS},
            "stages": [
                {"name": f"{name}-PyTorch", "platform": name, "list": "l0", "shards": 4} for name in PLATFORMS
            ],
            "inputs": [{"paths": [path], "affects": tests} for path, tests in self._users.items()],
        }
        lists = {"version": "0.0.1", "l0": [{"tests": self._tests}]}
        files = _Files(
            {
                "test_lists/stages.yml": yaml.safe_dump(table),
                "test_lists/test-db/l0.yml": yaml.safe_dump(lists),
            }
        )
        loaded = load_table(files)
        assert loaded is not None
        paths = ["core.py", "docs/guide.md", *self._users, *(f"tests/{test}" for test in self._tests)]
        tree = dict.fromkeys(paths, NEW_FILE)
        self.first = Commit("first", tree, load_catalog(files, loaded), tree)
        self._pushes = sorted(push for number in range(pull_requests) for push in self._pull_request(number))

    def _draw(self, *names: object) -> random.Random:
        return random.Random(repr((self._seed, *names)))

    def _pull_request(self, number: int) -> Iterator[Push]:
        draw = self._draw("pull request", number)
        subject = draw.choices(list(SUBJECTS), list(SUBJECTS.values()))[0]
        test = draw.choice(self._tests)
        path, tests = {
            "model": (model := f"models/m{draw.randrange(MODELS)}.py", self._users[model]),
            "kernel": (kernel := f"kernels/k{draw.randrange(KERNELS)}.py", self._users[kernel]),
            "core": ("core.py", self._tests),
            "tests": (f"tests/{test}", [test]),
            "docs": ("docs/guide.md", []),
        }[subject]
        steps = ["rework", *draw.choices(list(FOLLOW_UPS), list(FOLLOW_UPS.values()), k=draw.randint(0, 4))]
        at, files, version = draw.uniform(0, DAYS * 24 * 60), dict[str, str](), 0
        while steps:
            step, version = steps.pop(0), version + 1
            if step != "rebase":
                files = files | {path if step == "rework" else "docs/notes.md": f"{number}.{version}"}
            buggy, strays = draw.random() < BUG_SHARE, draw.random() < self._wrong_share
            victim = draw.choice((self._tests if strays and subject == "model" else tests) or [""])
            if step == "rework" and tests and buggy:
                files = files | {path: f"{files[path]} breaks {victim}"}
                steps.insert(0, "rework")
            again_after = draw.uniform(0.1, 0.9) if draw.random() < REPEAT_SHARE else None
            yield Push(at, number, version, files, step == "rebase", again_after, merges=not steps)
            at += 60 * draw.expovariate(1 / HOURS_BETWEEN_PUSHES)

    def reads(self, entry: str) -> InputRecord:
        """The package imports all of itself, so only the rules can spare a test from another's model."""
        own = (f"tests/{entry}",)
        return InputRecord(imported=("core.py", *self._users), read=own, test_files=own)

    def replay(self, *, ours: bool) -> Tally:
        replay = Replay(
            ours=ours,
            # A median of 6 minutes, with a long tail.
            minutes=cache(lambda *entry: 6 * self._draw(*entry).lognormvariate(0, 0.7)),
            broken=lambda entry, tree: f"breaks {entry}" in " ".join(tree.values()),
            flakes=lambda entry, label: self._draw(entry, label).random() < FLAKE_SHARE,
            reads=self.reads,
        )
        team = _Team(replay, self.first)
        for push in self._pushes:
            reverts = self._draw("revert", push.number).random() < REVERT_SHARE
            replay.at(push.at, partial(team.push, push, reverts=reverts))
        replay.play()
        assert team.landed == self._pull_requests
        return replay.tally


class _Team:
    """What the authors and the base branch do after each push."""

    def __init__(self, replay: Replay, first: Commit) -> None:
        self._replay = replay
        self._queue = MergeQueue(replay, first, moved=self._base_moved)
        self._forks: dict[int, Tree] = {}
        self._heads: dict[int, Push] = {}
        self._post_merge_at = -math.inf
        self.landed = 0
        self._base_moved()

    def push(self, push: Push, *, reverts: bool) -> None:
        if push.rebased or push.number not in self._forks:
            self._forks[push.number] = self._queue.tip.tree
        self._heads[push.number] = push
        self._run(push, attempt=0, reverts=reverts)

    def _run(self, push: Push, *, attempt: int, reverts: bool) -> None:
        """Comment `/bot run` on a push, unless another has replaced it."""
        replay, tip, head = self._replay, self._queue.tip, f"push {push.number} {push.version}"
        if self._heads[push.number] is not push:
            return
        # Ours tests the merge into the tip, and upstream the head. Only a run that is repeated while it runs
        # keeps its base: a flake is not known to be the change's fault, so the next run takes the tip.
        name, base = (
            (f"{head} into {tip.name}", tip.tree) if replay.ours else (head, self._forks[push.number])
        )
        commit = Commit(name, merged(base, push.files), tip.catalog, base)

        def ended(run: Run) -> None:
            if any(" breaks " in edit for edit in push.files.values()):
                return
            if not run.passes:
                again = partial(self._run, push, attempt=attempt + 1, reverts=reverts)
                replay.at(replay.now + MINUTES_TO_NOTICE, again)
                return
            replay.tally.minutes_to_green.append(replay.now - push.at)
            if push.merges:
                self._enqueue(QueuedPullRequest(str(push.number), head), push.files, reverts=reverts)

        start = partial(
            replay.start,
            "pull_request",
            str(push.number),
            commit,
            head=head,
            label=f"{head} {attempt}",
            then=ended,
        )
        length = start().end - replay.now
        if push.again_after and not attempt and length:
            at = replay.now + length * push.again_after
            replay.at(at, lambda: self._heads[push.number] is push and start())

    def _enqueue(self, pull_request: QueuedPullRequest, edits: Edits, *, reverts: bool) -> None:
        replay, queue = self._replay, self._queue

        def left(landed: bool) -> None:
            self.landed += landed
            if not landed:
                replay.at(replay.now + MINUTES_TO_NOTICE, lambda: queue.add(entry))
            elif reverts:
                replay.at(replay.now + MINUTES_TO_REVERT, lambda: queue.push(reverted(queue.tip.tree, edits)))

        entry = Entry(pull_request, edits, left)
        queue.add(entry)

    def _base_moved(self) -> None:
        if self._post_merge_at <= self._replay.now:
            self._post_merge_at = max(self._replay.now, self._post_merge_at + POST_MERGE_MINUTES)
            self._replay.at(self._post_merge_at, self._post_merge)

    def _post_merge(self) -> None:
        tip = self._queue.tip
        self._replay.start("branch", BASE, tip._replace(base=tip.tree), label=f"{tip.name} on the base")
