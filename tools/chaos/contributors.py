"""What contributors do during a chaos run, and which of their commits are really broken."""

from collections import defaultdict

from tests.bot.jenkins_project import FILES
from tests.bot.service_harness import REPOSITORY

_COMMANDS = {
    "/bot run": 36,
    "/bot run --disable-reuse-test": 8,
    "/bot run --disable-fail-fast --high-priority": 5,
    '/bot run --stage-list "CPU-PyTorch"': 6,
    "/bot kill": 12,
    "/bot status": 14,
    "/bot plan": 4,
    "/bot help": 3,
    "/bot rnu": 3,
    "/bot reuse-pipeline": 4,
    '/bot skip --comment "in a hurry"': 5,
}


def head_of(spec):
    """Return the head that a job tests. The base that it is merged into never changes the code."""
    return spec.merge_parents[-1] if spec.merge_parents else spec.commit


class Contributors:
    def __init__(self, github, random):
        self._random = random
        self.repo = github.create_repository(REPOSITORY, FILES)
        self.repo.force_push("release", self.repo.tip())
        self.pull_requests = []
        # By pull request.
        self.commands = defaultdict(list)
        # By commit: a number that commits with the same code share, and its pull request.
        self.code, self.owner = {}, {}
        self._broken = set()

    def outcome(self, spec, entry):
        """Return the outcome of the one test that can fail."""
        return "failed" if self.is_broken(head_of(spec)) else "passed"

    def is_broken(self, commit):
        return self.code.get(commit) in self._broken

    def open_pull_request(self):
        with self.repo.github.lock:
            pr = self.repo.open_pull_request({"lib.py": f"# {len(self.code)}"})
            self._record_head(pr, self._new_code())
        self.pull_requests.append(pr)

    def command(self):
        """Give one command. Something else may happen to its pull request first."""
        pr, draw = self._random.choice(self.pull_requests), self._random.random()
        with self.repo.github.lock:
            if not pr.open:
                pr.reopen()
            elif draw < 0.15:
                pr.push({"lib.py": f"# {len(self.code)}"})
                self._record_head(pr, self._new_code())
            elif draw < 0.20:
                code = self.code[pr.head]
                pr.push({"README.md": f"# {len(self.code)}"})
                self._record_head(pr, code)
            elif draw < 0.22:
                pr.close()
            elif draw < 0.23:
                self.repo.push("main", {"NEWS.md": f"# {self.repo.tip()}"})
        (body,) = self._random.choices(list(_COMMANDS), list(_COMMANDS.values()))
        self.commands[pr].append(pr.comment(body))
        if self._random.random() < 0.04:
            self.retarget(self._random.choice(self.pull_requests))

    def retarget(self, pr):
        pr.retarget("release" if pr.base == "main" else "main")

    def _new_code(self):
        if self._random.random() < 0.3:
            self._broken.add(len(self.code))
        return len(self.code)

    def _record_head(self, pr, code):
        self.code[pr.head], self.owner[pr.head] = code, pr
