"""Random conversations, checked against a simple model: no green gate without a pass or an override."""

import random
from contextlib import suppress

import pytest
from sqlalchemy import select, true

from bot.store import result_history
from bot.store.models import Change, Job
from pipelines.git import Git
from pipelines.planning import fingerprints, planner
from pipelines.planning.input_rules import FileGroups
from tests.bot.project import BROKEN, FILES, H100_LIST, WAIVERS, h100_list
from tests.fakes.github.git import Conflict

# What each entry really depends on, written out apart from the stage table's rules.
MODULES = {"test_core.py": ["core"], "test_kernel.py": ["core"], "test_long.py": ["core"]}
MODULES |= {"test_llama.py": ["core", "llama"], "test_moe.py": ["core", "moe"]}
# Few values, so that different pull requests often hold the very same files.
CONTENTS = ["WORKS = True\n", "WORKS = True  # one\n", "WORKS = True  # two\n", BROKEN]
WAIVER_FILES = ["", "test_moe.py SKIP\n", "test_moe.py::test_it SKIP\n", "test_llama.py::test_it SKIP\n"]
LISTS = [["test_llama.py", "test_moe.py"], ["test_moe.py"], ["test_llama.py", "test_moe.py", "test_long.py"]]
# Each seed runs on one database: a second run of the same conversation would find little more.
LONG_RUNS = [("sqlite", 1), ("postgresql", 2), ("sqlite", 3)]
FULL_RUNS = ["", "", "", "--disable-fail-fast", "--disable-reuse-test"]


class RandomConversation:
    def __init__(self, repo, bot, executor, seed):
        self.repo, self.bot, self.executor, self.rng = repo, bot, executor, random.Random(seed)
        self.git = Git(repo.path)
        self.pull_requests = []
        self.passes = []
        self.overrides = set()
        self.waivers_at_run = {}
        self.greens = 0
        self._files = {}
        bot.configure(post_merge_branches="main", audit_share=0, probe_passes=0)
        executor.outcomes = dict.fromkeys(MODULES, self._run_entry)
        repo.push("release", {"README.md": "A release.\n"})
        repo.push("main", {"README.md": "The start.\n"})

    def read(self, commit, path):
        if (commit, path) not in self._files:
            self._files[commit, path] = self.git.run("show", f"{commit}:{path}") + "\n"
        return self._files[commit, path]

    def inputs_of(self, commit, entry, waivers):
        paths = [f"tests/{entry}", *(f"lib/{module}.py" for module in MODULES[entry])]
        applying = frozenset(waiver for waiver in waivers if waiver.startswith(entry))
        return entry, tuple(self.read(commit, path) for path in paths), applying

    def _run_entry(self, spec, entry):
        inputs = self.inputs_of(spec.commit, entry.text, [rule.pattern for rule in entry.waivers])
        if not entry.waivers and (BROKEN in inputs[1] or self.rng.random() < 0.05):
            return "failed"
        with self.bot.context.database.read() as session:
            owner = session.scalar(select(Change.name).join(Job).where(Job.id == spec.id))
        self.passes.append((owner, inputs))
        return "passed"

    def random_edit(self):
        rng = self.rng
        return rng.choice(
            [
                *(
                    {f"lib/{name}.py": rng.choices(CONTENTS, (3, 3, 3, 1))[0]}
                    for name in ("core", "llama", "moe", "moe")
                ),
                {"tests/test_moe.py": FILES["tests/test_moe.py"] + rng.choice(["", "# More.\n"])},
                {WAIVERS: rng.choice(WAIVER_FILES)},
                {WAIVERS: rng.choice(WAIVER_FILES)},
                {H100_LIST: h100_list(*rng.choice(LISTS))},
                {"README.md": f"{rng.random()}\n"},
            ]
        )

    def step(self):
        rng = self.rng
        if len(self.pull_requests) < 3:
            self.pull_requests.append(self.repo.open_pull_request(self.random_edit()))
        pr = rng.choice(self.pull_requests)
        actions = {
            self.push_and_run: 8,
            self.run: 4,
            lambda pr: pr.push(self.random_edit()): 2,
            lambda pr: pr.comment(f"/bot run {rng.choice(['--gpu-type H100', '--test test_moe.py'])}"): 1,
            lambda pr: pr.comment("/bot kill"): 1,
            self.override: 1,
            self.rebase: 2,
            lambda pr: pr.retarget("release" if pr.base == "main" else "main"): 1,
            lambda pr: self.repo.push("main", self.random_edit()): 2,
            self.merge_or_close: 1,
            lambda pr: self.executor.hold("H100"): 1,
            lambda pr: self.executor.release(): 3,
        }
        rng.choices(list(actions), actions.values())[0](pr)
        self.bot.wait(minutes=1)

    def push_and_run(self, pr):
        pr.push(self.random_edit())
        self.run(pr)

    def run(self, pr):
        tip = self.repo.tip(pr.base)
        head, base, merge_base = (
            set(self.read(c, WAIVERS).split()) - {"SKIP"}
            for c in (pr.head, tip, self.git.merge_base(tip, pr.head))
        )
        self.waivers_at_run[pr.number, pr.head, pr.base] = (head | base) - (merge_base - head)
        pr.comment(f"/bot run {self.rng.choice(FULL_RUNS)}")

    def override(self, pr):
        pr.comment(self.rng.choice(['/bot skip --comment "x"', "/bot reuse-pipeline"]))
        if "Stored as an override" in pr.replies[-1]:
            self.overrides.add((pr.number, pr.head, pr.base))

    def rebase(self, pr):
        # A conflict leaves things as they were.
        with suppress(Conflict):
            pr.rebase()

    def merge_or_close(self, pr):
        self.pull_requests.remove(pr)
        with suppress(Conflict):
            pr.merge()
        if pr.open:
            pr.close()

    def check_green_gates(self):
        for pr in self.pull_requests:
            key = (pr.number, pr.head, pr.base)
            if pr.status.state != "success" or key in self.overrides:
                continue
            assert key in self.waivers_at_run, "green without a full run"
            self.greens += 1
            waivers = self.waivers_at_run[key]
            listed = next(
                entries for entries in LISTS if h100_list(*entries) == self.read(pr.head, H100_LIST)
            )
            for entry in {"test_core.py", "test_kernel.py", *listed} - waivers:
                inputs = self.inputs_of(pr.head, entry, waivers)
                owners = {owner for owner, passed in self.passes if passed == inputs}
                assert owners & {str(pr.number), pr.base}, f"green without evidence for {entry}"

    def play(self, steps):
        for _ in range(steps):
            self.step()
            self.check_green_gates()


@pytest.mark.parametrize(
    ("bot", "seed", "steps"),
    [
        ("sqlite", 0, 30),
        *(pytest.param(backend, seed, 120, marks=pytest.mark.slow) for backend, seed in LONG_RUNS),
    ],
    indirect=["bot"],
)
def test_no_conversation_ends_in_a_green_gate_without_evidence(repo, bot, executor, seed, steps):
    conversation = RandomConversation(repo, bot, executor, seed)
    conversation.play(steps)
    assert conversation.greens >= steps // 6


def forget_narrowed_files(monkeypatch):
    monkeypatch.setattr(FileGroups, "groups_in", lambda self, reach: [g for g in self.groups if not g])


def forget_waivers(monkeypatch):
    monkeypatch.setattr(
        planner, "fingerprint", lambda *a, **k: fingerprints.fingerprint(*a, **k)._replace(waivers="")
    )


def share_results(monkeypatch):
    monkeypatch.setattr(result_history, "result_sources", lambda *_: [true()])


@pytest.mark.slow
@pytest.mark.parametrize("bot", ["sqlite"], indirect=True)
@pytest.mark.parametrize("plant", [forget_narrowed_files, forget_waivers, share_results])
def test_the_model_finds_a_planted_bug(repo, bot, executor, monkeypatch, plant):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match="green without evidence"):
        RandomConversation(repo, bot, executor, seed=1).play(200)
