"""Random conversations, checked against a simple model.

No gate is green, and no commit passes the merge queue, without a pass or an override.
"""

import random
import re
from collections import Counter
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import pytest
from sqlalchemy import select, true

from bot.service.plan import merges
from bot.store import result_history
from bot.store.models import Change, Job
from pipelines.git import Git
from pipelines.planning import fingerprints, planner, verdict
from pipelines.planning.input_rules import InputRules
from tests.bot.project import BROKEN, FILES, H100_LIST, WAIVERS, h100_list
from tests.bot.service.real_outcomes import MODULES, RENAMES, USES_OLD_NAME, modules_of, read, works
from tests.fakes.github.git import Conflict

# Few values, so that different pull requests often hold the very same files.
CONTENTS = ["WORKS = True\n", RENAMES, USES_OLD_NAME, BROKEN]
WAIVER_FILES = ["", "test_moe.py SKIP\n", "test_moe.py::test_it SKIP\n", "test_llama.py::test_it SKIP\n"]
LISTS = [["test_llama.py", "test_moe.py"], ["test_moe.py"], ["test_llama.py", "test_moe.py", "test_long.py"]]
# Each seed runs on one database: a second run of the same conversation would find little more.
LONG_RUNS = [("sqlite", 1), ("postgresql", 2), ("sqlite", 3)]
FULL_RUNS = ["", "", "", "--disable-fail-fast", "--disable-reuse-test"]


class Pass(NamedTuple):
    # The kind and name of the job's change, and the head or group that the job tested.
    kind: str
    name: str
    head: str
    inputs: tuple


class RandomConversation:
    def __init__(self, repo, bot, executor, seed, *, flake_rate=0.05):
        self.repo, self.bot, self.executor, self.rng = repo, bot, executor, random.Random(seed)
        self.flake_rate = flake_rate
        self.pull_requests = []
        self.passes = []
        # The keys of these two are (number, head, base branch). The tips are those at each full run.
        self.overrides = set()
        self.tips_at_runs = {}
        # By group commit, its pull requests as (number, head), from the front of the queue.
        self.groups = {}
        # By group commit, the inputs that an override may excuse there.
        self.excused = {}
        # The heads and groups that have been merged, as (commit, branch).
        self.landed = set()
        self.counts = Counter()
        self.merged = cache(lambda head, base: repo.git.replay(head, onto=base, merge=True))
        bot.configure(post_merge_branches="main", audit_share=0, probe_passes=0)
        executor.outcomes = dict.fromkeys(MODULES, self._run_entry)
        executor.base_outcomes = dict.fromkeys(MODULES, self._try_on_base)
        repo.push("release", {"README.md": "A release.\n"})
        repo.push("main", {"README.md": "The start.\n"})
        self.queue = repo.add_merge_queue(method=("merge", "squash")[seed % 2], app=seed % 3 != 0)

    def waivers_of(self, commit):
        return set(read(self.repo.path, commit, WAIVERS).split()) - {"SKIP"}

    def inputs_of(self, commit, entry, waivers, *, repository=None):
        repository = repository or self.repo.path
        applying = frozenset(waiver for waiver in waivers if waiver.startswith(entry))
        return (
            entry,
            read(repository, commit, f"tests/{entry}"),
            modules_of(repository, commit, entry),
            applying,
        )

    def required_inputs(self, commit, waivers):
        text = read(self.repo.path, commit, H100_LIST)
        listed = next(entries for entries in LISTS if h100_list(*entries) == text)
        entries = sorted({"test_core.py", "test_kernel.py", *listed} - waivers)
        return [self.inputs_of(commit, entry, waivers) for entry in entries]

    def _try_on_base(self, spec, entry):
        modules = modules_of(spec.local_repository, spec.commit, entry.text)
        return "passed" if entry.waivers or works(modules) else "failed"

    def _run_entry(self, spec, entry):
        if self._try_on_base(spec, entry) == "failed" or (
            not entry.waivers and self.rng.random() < self.flake_rate
        ):
            return "failed"
        with self.bot.context.database.read() as session:
            owner = session.scalar(select(Change).join(Job).where(Job.id == spec.id))
        waivers = [rule.pattern for rule in entry.waivers]
        inputs = self.inputs_of(spec.commit, entry.text, waivers, repository=spec.local_repository)
        self.passes.append(Pass(owner.kind, owner.name, (spec.commit, *spec.merge_parents)[-1], inputs))
        return "passed"

    def random_edit(self):
        rng = self.rng
        return rng.choice(
            [
                *(
                    {f"lib/{name}.py": rng.choices(CONTENTS, (5, 3, 3, 1))[0]}
                    for name in ("core", "llama", "moe", "moe")
                ),
                {"tests/test_moe.py": FILES["tests/test_moe.py"] + rng.choice(["", "# More.\n"])},
                {WAIVERS: rng.choice(WAIVER_FILES)},
                {WAIVERS: rng.choice(WAIVER_FILES)},
                {H100_LIST: h100_list(*rng.choice(LISTS))},
                {f"docs/{rng.random()}.md": "More.\n"},
            ]
        )

    def step(self):
        rng = self.rng
        if len(self.pull_requests) < 4:
            self.pull_requests.append(self.repo.open_pull_request(self.random_edit()))
            self.run(self.pull_requests[-1])
        pr = rng.choice(self.pull_requests)
        actions = {
            self.push_and_run: 6,
            self.run: 4,
            lambda pr: pr.push(self.random_edit()): 1,
            lambda pr: pr.comment(f"/bot run {rng.choice(['--gpu-type H100', '--test test_moe.py'])}"): 1,
            lambda pr: pr.comment("/bot kill"): 1,
            self.override: 2,
            self.rebase: 1,
            lambda pr: pr.retarget("release" if pr.base == "main" else "main"): 1,
            lambda pr: self.repo.push("main", self.random_edit()): 3,
            self.merge_or_close: 2,
            self.enqueue_the_green: 4,
            lambda pr: pr.dequeue(): 1,
            self.advance_queue: 4,
            lambda pr: self.executor.hold("H100"): 1,
            lambda pr: self.executor.release(): 3,
            lambda pr: self.bot.restart(): 1,
        }
        rng.choices(list(actions), actions.values())[0](pr)
        self.bot.wait(minutes=1)

    def check(self):
        for place, group in enumerate(self.queue.groups, 1):
            held = [(ahead.pull.number, ahead.pull.head) for ahead in self.queue.groups[:place]]
            self.groups.setdefault(group.commit, held)
        self.check_green_gates()
        self.check_green_groups()

    def push_and_run(self, pr):
        pr.push(self.random_edit())
        self.run(pr)

    def run(self, pr, flags=FULL_RUNS):
        pr.comment(f"/bot run {self.rng.choice(flags)}")
        if "conflicts with" not in pr.replies[-1]:
            self.tips_at_runs.setdefault((pr.number, pr.head, pr.base), []).append(self.repo.tip(pr.base))

    def override(self, pr):
        pr.comment(self.rng.choice(['/bot skip --comment "x"', "/bot reuse-pipeline"]))
        if "Stored as an override" in pr.replies[-1]:
            self.overrides.add((pr.number, pr.head, pr.base))

    def rebase(self, pr):
        # A conflict leaves things as they were.
        with suppress(Conflict):
            pr.rebase()

    def merge_or_close(self, pr):
        """Merge past the queue, as an administrator can."""
        self.pull_requests.remove(pr)
        pr.dequeue()
        with suppress(Conflict):
            pr.merge()
            self.landed.add((pr.head, pr.base))
        if pr.open:
            pr.close()

    def enqueue_the_green(self, _):
        for pr in self.pull_requests:
            if pr.base == "main" and pr.status.state == "success" and not pr.group:
                pr.enqueue()

    def advance_queue(self, _):
        for pr in self.queue.advance():
            self.pull_requests.remove(pr)
            self.landed |= {(pr.head, "main"), (pr.merge_commit, "main")}
            self.counts["landed"] += 1

    def vouches_for(self, branch, passed):
        if passed.kind == "branch":
            return passed.name == branch
        # A group with the very files of one that landed is as good as that one.
        same = (commit for commit, on in self.landed if on == branch)
        if passed.kind == "merge_group":
            return any(not Git(self.repo.path).changed_paths(commit, passed.head) for commit in same)
        return passed.head in same

    def check_green_gates(self):
        for pr in self.pull_requests:
            key = (pr.number, pr.head, pr.base)
            if pr.status.state != "success" or key in self.overrides:
                continue
            assert key in self.tips_at_runs, "green without a full run"
            self.counts["greens"] += 1
            tip = self.tips_at_runs[key][-1]
            base = Git(self.repo.path).resolve(re.search(r" at (\w+)\)$", pr.status.description)[1])
            assert Git(self.repo.path).is_ancestor(base, tip)
            merge = self.merged(pr.head, base)
            waivers = self.waivers_of(merge) | (self.waivers_of(tip) - self.waivers_of(base))
            for inputs in self.required_inputs(merge, waivers):
                passes = [one for one in self.passes if one.inputs == inputs]
                own = any((one.kind, one.name) == ("pull_request", str(pr.number)) for one in passes)
                evidence = own or any(self.vouches_for(pr.base, one) for one in passes)
                assert evidence, f"green without evidence for {inputs[0]}"

    def check_green_groups(self):
        """GitHub lands whatever is green, so check each group as soon as it is."""
        for group in self.queue.groups:
            pr, required = group.pull, self.required_inputs(group.commit, self.waivers_of(group.commit))
            self.excused[group.commit] = excused = [
                inputs
                for inputs in required
                if (pr.number, pr.head, "main") in self.overrides
                or inputs in self.excused.get(group.parent, ())
            ]
            if group.status.state != "success":
                continue
            self.counts["green groups"] += 1
            for inputs in required:
                evidence = any(self.serves(group, one) for one in self.passes if one.inputs == inputs)
                assert evidence or inputs in excused, f"green without evidence for {inputs[0]} in a group"

    def serves(self, group, passed):
        held = self.groups[group.commit]
        if passed.kind == "pull_request" and any(passed.name == str(number) for number, _ in held):
            return True
        if passed.kind == "merge_group" and all(
            one in held or (one[1], "main") in self.landed for one in self.groups[passed.head]
        ):
            return True
        return self.vouches_for("main", passed)

    def play(self, steps):
        for _ in range(steps):
            self.step()
            self.check()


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
    counts = conversation.counts
    assert counts["greens"] >= steps // 6 and counts["green groups"] and counts["landed"] >= steps // 60, (
        counts
    )


def forget_narrowed_files(monkeypatch):
    monkeypatch.setattr(InputRules, "_affects", lambda self, numbers, file: False)


def forget_waivers(monkeypatch):
    monkeypatch.setattr(
        planner, "fingerprint", lambda *a, **k: fingerprints.fingerprint(*a, **k)._replace(waivers="")
    )


def share_results(monkeypatch):
    monkeypatch.setattr(result_history, "result_sources", lambda *_: [true()])


def forget_to_merge(monkeypatch):
    monkeypatch.setattr(merges, "_merge", lambda git, change, base, head: head)


def override_every_group(monkeypatch):
    monkeypatch.setattr(verdict, "overridden_in_group", lambda unproven, **_: {key for *_, key in unproven})


@pytest.mark.slow
@pytest.mark.parametrize("bot", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("plant", "on_base", "changes"),
    [
        (forget_narrowed_files, {}, [{"lib/llama.py": BROKEN}]),
        (forget_waivers, {WAIVERS: WAIVER_FILES[2], "lib/moe.py": BROKEN}, [{WAIVERS: ""}]),
        (share_results, {}, [{"lib/moe.py": RENAMES}, {"lib/moe.py": RENAMES}]),
        (forget_to_merge, {}, [{"lib/llama.py": USES_OLD_NAME}]),
        (override_every_group, {}, [{"lib/llama.py": RENAMES}, {"lib/core.py": USES_OLD_NAME}]),
    ],
)
def test_the_model_finds_a_planted_bug(repo, bot, executor, monkeypatch, plant, on_base, changes):
    plant(monkeypatch)
    conversation = RandomConversation(repo, bot, executor, seed=1, flake_rate=0)
    repo.push("main", on_base)
    conversation.pull_requests = [repo.open_pull_request(files) for files in changes]
    repo.push("main", {"tests/test_llama.py": FILES["tests/test_llama.py"] + "# More.\n"})
    for pr in conversation.pull_requests:
        conversation.run(pr, flags=[""])
    conversation.enqueue_the_green(None)
    with pytest.raises(AssertionError, match="green without evidence"):
        conversation.check()
