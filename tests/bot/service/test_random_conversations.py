"""Random histories against a simple model: no green gate without a matching pass or an override."""

import random
from contextlib import suppress

import pytest
from sqlalchemy import select, true

from bot.store import history
from bot.store.models import Change, Job, Result
from pipelines.git import Git
from pipelines.planning import fingerprints, planner
from pipelines.planning.inputs import FileGroups
from tests.bot.project import BROKEN, FILES, H100_LIST, WAIVERS, h100_list
from tests.fakes.github.git import Conflict

# What each entry really depends on, written out apart from the stage table's rules.
MODULES = {"test_core.py": ["core"], "test_kernel.py": ["core"], "test_long.py": ["core"]}
MODULES |= {"test_llama.py": ["core", "llama"], "test_moe.py": ["core", "moe"]}
# Few values, so that different pull requests often hold the very same files.
CONTENTS = ["WORKS = True\n", "WORKS = True  # one\n", "WORKS = True  # two\n", BROKEN]
WAIVER_FILES = ["", "test_moe.py SKIP\n", "test_moe.py::test_it SKIP\n", "test_llama.py::test_it SKIP\n"]
LISTS = [["test_llama.py", "test_moe.py"], ["test_moe.py"], ["test_llama.py", "test_moe.py", "test_long.py"]]
FULL_RUNS = ["", "", "", "--disable-fail-fast", "--disable-reuse-test"]


class World:
    def __init__(self, repo, bot, executor, seed):
        self.repo, self.bot, self.executor, self.draw = repo, bot, executor, random.Random(seed)
        self.git = Git(repo.path)
        self.pull_requests = []
        self.passes = []
        self.overrides = set()
        self.waivers_at_run = {}
        self.greens = 0
        self._texts = {}
        bot.configure(post_merge_branches="main", audit_share=0, probe_passes=0)
        executor.outcomes = dict.fromkeys(MODULES, self._run_entry)
        repo.push("release", {"README.md": "A release.\n"})
        repo.push("main", {"README.md": "The start.\n"})

    def text(self, commit, path):
        if (commit, path) not in self._texts:
            self._texts[commit, path] = self.git.run("show", f"{commit}:{path}") + "\n"
        return self._texts[commit, path]

    def question(self, commit, entry, waivers):
        paths = [f"tests/{entry}", *(f"lib/{module}.py" for module in MODULES[entry])]
        applying = frozenset(waiver for waiver in waivers if waiver.startswith(entry))
        return entry, tuple(self.text(commit, path) for path in paths), applying

    def _run_entry(self, spec, entry):
        question = self.question(spec.commit, entry.text, [rule.pattern for rule in entry.waivers])
        if not entry.waivers and (BROKEN in question[1] or self.draw.random() < 0.05):
            return "failed"
        with self.bot.context.database.read() as session:
            owner = session.scalar(select(Change.name).join(Job).where(Job.id == spec.id))
        self.passes.append((owner, question))
        return "passed"

    def edit(self):
        draw = self.draw
        return draw.choice(
            [
                *(
                    {f"lib/{name}.py": draw.choices(CONTENTS, (3, 3, 3, 1))[0]}
                    for name in ("core", "llama", "moe", "moe")
                ),
                {"tests/test_moe.py": FILES["tests/test_moe.py"] + draw.choice(["", "# More.\n"])},
                {WAIVERS: draw.choice(WAIVER_FILES)},
                {WAIVERS: draw.choice(WAIVER_FILES)},
                {H100_LIST: h100_list(*draw.choice(LISTS))},
                {"README.md": f"{draw.random()}\n"},
            ]
        )

    def step(self):
        draw = self.draw
        if len(self.pull_requests) < 3:
            self.pull_requests.append(self.repo.open_pull_request(self.edit()))
        pr = draw.choice(self.pull_requests)
        moves = {
            self.push_and_run: 8,
            self.run: 4,
            lambda pr: pr.push(self.edit()): 2,
            lambda pr: pr.comment(f"/bot run {draw.choice(['--gpu-type H100', '--test test_moe.py'])}"): 1,
            lambda pr: pr.comment("/bot kill"): 1,
            self.override: 1,
            self.rebase: 2,
            lambda pr: pr.retarget("release" if pr.base == "main" else "main"): 1,
            lambda pr: self.repo.push("main", self.edit()): 2,
            self.leave: 1,
            lambda pr: self.executor.hold("H100"): 1,
            lambda pr: self.executor.release(): 3,
        }
        draw.choices(list(moves), moves.values())[0](pr)
        self.bot.wait(minutes=1)

    def push_and_run(self, pr):
        pr.push(self.edit())
        self.run(pr)

    def run(self, pr):
        tip = self.repo.tip(pr.base)
        head, base, fork = (
            set(self.text(c, WAIVERS).split()) - {"SKIP"}
            for c in (pr.head, tip, self.git.merge_base(tip, pr.head))
        )
        self.waivers_at_run[pr.number, pr.head, pr.base] = (head | base) - (fork - head)
        pr.comment(f"/bot run {self.draw.choice(FULL_RUNS)}")

    def override(self, pr):
        pr.comment(self.draw.choice(['/bot skip --comment "x"', "/bot reuse-pipeline"]))
        if "Stored as an override" in pr.replies[-1]:
            self.overrides.add((pr.number, pr.head, pr.base))

    def rebase(self, pr):
        # A conflict leaves things as they were.
        with suppress(Conflict):
            pr.rebase()

    def leave(self, pr):
        self.pull_requests.remove(pr)
        with suppress(Conflict):
            pr.merge()
        if pr.open:
            pr.close()

    def check(self):
        for pr in self.pull_requests:
            key = (pr.number, pr.head, pr.base)
            if pr.status.state != "success" or key in self.overrides:
                continue
            assert key in self.waivers_at_run, "green without a full run"
            self.greens += 1
            waivers = self.waivers_at_run[key]
            listed = next(
                entries for entries in LISTS if h100_list(*entries) == self.text(pr.head, H100_LIST)
            )
            for entry in {"test_core.py", "test_kernel.py", *listed} - waivers:
                question = self.question(pr.head, entry, waivers)
                owners = {owner for owner, asked in self.passes if asked == question}
                assert owners & {str(pr.number), pr.base}, f"green without evidence for {entry}"

    def play(self, steps):
        for _ in range(steps):
            self.step()
            self.check()


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 30), *(pytest.param(seed, 120, marks=pytest.mark.slow) for seed in (1, 2, 3))]
)
def test_no_history_ends_in_a_green_gate_without_evidence(repo, bot, executor, seed, steps):
    world = World(repo, bot, executor, seed)
    world.play(steps)
    assert world.greens >= steps // 6


def forget_narrowed_files(monkeypatch):
    monkeypatch.setattr(FileGroups, "groups_in", lambda self, reach: [g for g in self.groups if not g])


def forget_waivers(monkeypatch):
    monkeypatch.setattr(
        planner, "fingerprint", lambda *a, **k: fingerprints.fingerprint(*a, **k)._replace(waivers="")
    )


def share_results(monkeypatch):
    monkeypatch.setattr(history, "_usable", lambda *_: [true(), Result.voided_at.is_(None)])


@pytest.mark.slow
@pytest.mark.parametrize("plant", [forget_narrowed_files, forget_waivers, share_results])
def test_the_model_finds_a_planted_bug(repo, bot, executor, monkeypatch, plant):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match="green without evidence"):
        World(repo, bot, executor, seed=1).play(200)
