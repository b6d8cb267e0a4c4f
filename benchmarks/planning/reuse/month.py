"""A simulated month of pull requests. The assumptions below were fixed before the first run."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import yaml

from benchmarks.planning.reuse.replay import BASE, Commit, Replay, Tally
from pipelines.catalog.load import load_catalog, load_table
from pipelines.planning.trees import Tree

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
# The share of entries that fail for no reason, after retries within the job. The author runs again.
FLAKE_SHARE = 0.002
MINUTES_TO_NOTICE = 30
# The share of merges that are reverted six hours later.
REVERT_SHARE = 0.04
# Merges within this time of a post-merge pipeline's start share the next one.
POST_MERGE_MINUTES = 240


class Push(NamedTuple):
    at: float
    number: int
    # The files that the pull request changes, after this push.
    files: Mapping[str, str]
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

    def __init__(self, seed: int, *, wrong_share: float = 0) -> None:
        self._seed, self._wrong_share = seed, wrong_share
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
            "inputs": [
                {"paths": ["docs/", "tests/test_*.py"], "affects": []},
                *({"paths": [path], "affects": tests} for path, tests in self._users.items()),
            ],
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
        self._catalog = load_catalog(files, loaded)
        self._pushes = sorted(push for number in range(PULL_REQUESTS) for push in self._pull_request(number))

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
                files = files | {
                    path if step == "rework" else "docs/notes.md": f"100644 blob {number}.{version}"
                }
            buggy, strays = draw.random() < BUG_SHARE, draw.random() < self._wrong_share
            victim = draw.choice((self._tests if strays and subject == "model" else tests) or [""])
            if step == "rework" and tests and buggy:
                files = files | {path: f"{files[path]} breaks {victim}"}
                steps.insert(0, "rework")
            again_after = draw.uniform(0.1, 0.9) if draw.random() < REPEAT_SHARE else None
            yield Push(at, number, files, step == "rebase", again_after, merges=not steps)
            at += 60 * draw.expovariate(1 / HOURS_BETWEEN_PUSHES)

    def replay(self, *, ours: bool) -> Tally:
        books = Replay(
            ours=ours,
            # A median of 6 minutes, with a long tail.
            minutes=lambda *entry: 6 * self._draw(*entry).lognormvariate(0, 0.7),
            broken=lambda entry, tree: any(content.endswith(f"breaks {entry}") for content in tree.values()),
            flakes=lambda entry, label: self._draw(entry, label).random() < FLAKE_SHARE,
        )
        paths = ["core.py", "docs/guide.md", *self._users, *(f"tests/{test}" for test in self._tests)]
        main: Tree = dict.fromkeys(paths, "100644 blob first")
        forks: dict[int, Tree] = {}
        reverts: list[tuple[float, Tree]] = []
        tested: Tree = {}
        next_post_merge = 0.0
        for index, push in enumerate(self._pushes):
            while reverts and reverts[0][0] < push.at:
                main = {**main, **reverts.pop(0)[1]}
            if main != tested and push.at >= next_post_merge:
                books.run(
                    BASE, Commit(f"main {index}", main, self._catalog, main), push.at, label=f"main {index}"
                )
                tested, next_post_merge = main, push.at + POST_MERGE_MINUTES
            if push.rebased or push.number not in forks:
                forks[push.number] = main
            fork = forks[push.number]
            self._until_it_is_known(
                books, push, Commit(f"push {index}", {**fork, **push.files}, self._catalog, fork)
            )
            if push.merges:
                if self._draw("revert", push.number).random() < REVERT_SHARE:
                    reverts.append((push.at + 360, {path: main[path] for path in push.files if path in main}))
                main = {**main, **push.files}
        return books.tally

    def _until_it_is_known(self, books: Replay, push: Push, commit: Commit) -> None:
        elapsed, again_after = 0.0, push.again_after
        really_broken = any(" breaks " in content for content in push.files.values())
        for attempt in range(100):
            label = f"{commit.name} {attempt}"
            passed, minutes = books.run(
                str(push.number), commit, push.at + elapsed, label=label, again_after=again_after
            )
            if passed and not really_broken:
                books.tally.minutes_to_green.append(elapsed + minutes)
            if passed or really_broken:
                return
            elapsed, again_after = elapsed + minutes + MINUTES_TO_NOTICE, None
