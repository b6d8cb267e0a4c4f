"""A chaos run: commands are given while replicas are killed and GitHub, Jenkins and the database fail.

The seed fixes the commands and the faults. The timing comes from real processes.
"""

import random
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlencode

from bot.store.database import Database
from bot.store.errors import StoreUnavailable
from tests.bot.postgresql import Cluster
from tests.bot.replicas import Replica, variables_for
from tests.bot.service_harness import wait_until
from tests.fakes.github import FakeGitHub, Fault
from tests.fakes.github.server import Response
from tests.fakes.jenkins import FakeJenkins
from tools.chaos import checks
from tools.chaos.contributors import Contributors

FAILING_ANSWERS = 0.10
DROPPED_WEBHOOKS = DOUBLED_WEBHOOKS = 0.20
POLL_SECONDS = 5
# Longer than the bot waits before reposting after a lost connection, and shorter than after a 504.
LATE_BY = timedelta(seconds=20)
# About what one command costs.
_REQUESTS_PER_COMMAND = 16


@dataclass(frozen=True, kw_only=True)
class Size:
    commands: int
    pull_requests: int
    kills: int
    database_restarts: int


FULL = Size(commands=1000, pull_requests=100, kills=100, database_restarts=3)
SHORT = Size(commands=40, pull_requests=6, kills=4, database_restarts=1)


class ChaosRun:
    """Injects every kind of fault. On PostgreSQL there are two replicas."""

    def __init__(self, folder, *, backend, size, seed):
        self._folder, self._backend, self._size, self._seed = folder, backend, size, seed
        self._random, self._fault_random = random.Random(seed), random.Random(seed + 1)
        self.counts = Counter()
        self._faults_stopped = False
        self._timers = []
        # The leader is killed during the request that brings this count to zero.
        self._kill_countdown, self._victim = None, None
        self._dead = threading.Event()

    def run(self, progress=lambda counts: None):
        """Return the problems that the checks find at the end."""
        with ExitStack() as running:
            self._set_up(running)
            size = self._size
            restarts = {
                size.kills * n // (size.database_restarts + 1) for n in range(1, size.database_restarts + 1)
            }
            for kill in range(size.kills):
                self._round(commands=size.commands * (kill + 1) // size.kills - self.counts["commands"])
                if self._cluster and kill in restarts:
                    self._restart_database()
                if kill == size.kills * 3 // 4:
                    self._contributors.repo.rename("org/renamed")
                progress(self.counts)
            self._stop_faults()
            self.counts["Jenkins's failures"] = self._jenkins.faults_injected
            logs = "".join(replica.log.read_text() for replica in self._replicas)
            self.counts["repairs"] = logs.count("repaired: ")
            return checks.findings(self._contributors, self._jenkins, self._database, logs, self.counts)

    def _set_up(self, running):
        folder = self._folder
        self._cluster = running.enter_context(Cluster()) if self._backend == "postgresql" else None
        url = self._cluster.url if self._cluster else f"sqlite:///{folder}/home/stagebot.db"
        github = self._github = running.enter_context(FakeGitHub(folder / "github"))
        jenkins = self._jenkins = running.enter_context(FakeJenkins(folder / "jenkins"))
        self._contributors = Contributors(github, random.Random(self._seed + 2))
        jenkins.script.outcomes["test_left.py"] = self._contributors.outcome
        jenkins.script.build_seconds = self._build_starts
        jenkins.gap_seconds = 0.1
        variables = jenkins.variables | variables_for(
            github,
            home=folder / "home",
            database_url=url,
            poll_seconds=POLL_SECONDS,
            post_merge_branches="main",
            platform_limits='{"h100": 12}',
            # A day's commands are given in minutes.
            writes_per_hour=1_000_000,
        )
        self._replicas = [
            running.enter_context(Replica(folder / f"replica-{number}.log", variables))
            for number in range(2 if self._cluster else 1)
        ]
        for replica in self._replicas:
            replica.wait_until_ready()
        self._database = Database(url)
        running.callback(self._database.close)
        # Nothing from before the first poll is obeyed.
        wait_until(lambda: checks.polled_at(self._database))

        github.deliver, github.mischief = self._send_webhook, self._github_request
        jenkins.fail_randomly(FAILING_ANSWERS, seed=self._seed)
        for _ in range(self._size.pull_requests):
            self._contributors.open_pull_request()

    def _round(self, *, commands):
        """Give commands while one replica is killed: mostly the leader, in the middle of a request."""
        if self._random.random() < 0.15:
            self._give_commands(commands)
            self._random.choice(self._replicas).kill()
        else:
            self._give_commands(commands // 2)
            self._victim = wait_until(self._leader, seconds=300)
            self._dead.clear()
            self._kill_countdown = self._random.randint(1, 2 * _REQUESTS_PER_COMMAND * commands)
            self._give_commands(commands - commands // 2)
            # If too few requests are left for the countdown, it is killed between requests.
            while not self._dead.wait(1) and not self._idle():
                pass
            self._kill_countdown = None
            self.counts["kills inside a request"] += self._dead.is_set()
            self._victim.kill()
        self.counts["kills"] += 1
        self._restart_dead_replicas()

    def _give_commands(self, commands):
        for _ in range(commands):
            self._contributors.command()
            self.counts["commands"] += 1
            time.sleep(self._random.uniform(0, 0.5))

    def _leader(self):
        self._restart_dead_replicas()
        return next((replica for replica in self._replicas if replica.leads), None)

    def _idle(self):
        with suppress(StoreUnavailable):
            return not self._victim.leads or not checks.has_work_due(self._database)

    def _restart_dead_replicas(self):
        # A replica that starts while the database is down exits, as it should.
        for replica in self._replicas:
            if not replica.alive:
                replica.start()

    def _restart_database(self):
        wait_until(self._leader, seconds=300)
        time.sleep(self._random.uniform(0, 2))
        self._cluster.crash()
        time.sleep(self._random.uniform(0, 3))
        self._cluster.start()
        self.counts["database restarts"] += 1

    def _stop_faults(self):
        wait_until(self._leader, seconds=300)
        wait_until(lambda: time.sleep(0.5) or not checks.has_work_due(self._database), seconds=1200)
        self._faults_stopped = True
        self._github.land_late_writes()
        self._jenkins.recover()
        for timer in self._timers:
            timer.join()
        self._settle()
        # Retarget without a webhook, so that only the poll can withdraw these green statuses.
        green = [
            pr
            for pr in self._contributors.pull_requests
            if pr.open and pr.status and pr.status.state == "success"
        ]
        self._github.deliver = None
        for pr in green[::4]:
            self._contributors.retarget(pr)
        self._settle()

    def _settle(self):
        since = self._github.now()

        def quiet():
            time.sleep(0.5)
            self._restart_dead_replicas()
            polled = (checks.polled_at(self._database) - since).total_seconds() > 1
            if not polled or checks.pending(self._database, self._jenkins):
                return False
            return not checks.differences(self._contributors.repo, self._database)

        # On a time-out, the checks report what is left.
        with suppress(AssertionError):
            wait_until(quiet, seconds=120 + self._size.commands)

    def _send_webhook(self, headers, body):
        rng = self._fault_random
        self.counts["webhooks"] += 1
        if rng.random() < DROPPED_WEBHOOKS:
            self.counts["webhooks dropped"] += 1
            return
        copies = [headers]
        if rng.random() < DOUBLED_WEBHOOKS:
            self.counts["webhooks doubled"] += 1
            copies.append(headers | rng.choice([{}, {"X-GitHub-Delivery": f"again-{rng.random()}"}]))
        for copy in copies:
            self._timers.append(threading.Timer(rng.uniform(0, 2), self._post, (copy, body)))
            self._timers[-1].start()

    def _post(self, headers, body):
        # As a load balancer would.
        for replica in self._fault_random.sample(self._replicas, len(self._replicas)):
            if replica.deliver(headers, body) in (200, 202):
                return
        self.counts["webhooks that nobody took"] += 1

    def _github_request(self, request):
        self._count_down_to_kill(1)
        self.counts["GitHub's answers"] += 1
        self._github.land_late_writes(older_than=LATE_BY)
        if self._faults_stopped or self._fault_random.random() >= FAILING_ANSWERS:
            return None
        name, fault = self._fault_random.choice(self._faults(request))
        self.counts["GitHub's failures"] += 1
        self.counts[f"GitHub's failures: {name}"] += 1
        return fault

    def _faults(self, request):
        rng, url = self._fault_random, self._github.url
        broken = rng.choice([500, 502, 503, None])
        crash = Fault(
            response=broken and Response(broken, {"message": "Server Error"}), after=rng.random() < 0.5
        )
        page = Response(200, b"<html>Sign in</html>", {"Content-Type": "text/html"})
        elsewhere = rng.choice([f"{request.path}?{urlencode(request.query)}", "/login"])
        redirect = Response(rng.choice([301, 302, 307]), headers={"Location": url + elsewhere})
        faults = [
            *[("5xx or no answer", crash)] * 3,
            *(
                (str(code), Fault(response=Response(code, {"message": "Refused"})))
                for code in (403, 404, 422)
            ),
            ("HTML", Fault(response=page)),
            ("redirect", Fault(response=redirect)),
        ]
        if request.method in ("POST", "PATCH"):
            faults += [("late write", Fault(response=answer, late=True)) for answer in (Response(504), None)]
        return faults

    def _build_starts(self, spec):
        self._count_down_to_kill(3)
        return self._fault_random.uniform(0, 4)

    def _count_down_to_kill(self, amount):
        if (left := self._kill_countdown) is not None:
            self._kill_countdown = left - amount if left > amount else None
            if self._kill_countdown is None:
                self._victim.process.kill()
                self._dead.set()
