"""A chaos run. The seed fixes what people do and which faults are drawn; real processes decide the timing."""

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
from tests.bot.rig import wait_until
from tests.fakes.github import FakeGitHub, Fault
from tests.fakes.github.server import Response
from tests.fakes.jenkins import FakeJenkins
from tools.chaos import audit
from tools.chaos.people import People

FAILING_ANSWERS = 0.10
DROPPED_WEBHOOKS = DOUBLED_WEBHOOKS = 0.20
POLL_SECONDS = 5
# Later than the bot posts again after a lost connection, and sooner than it does after a 504.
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


class Storm:
    """Everything that goes wrong. On PostgreSQL there are two replicas."""

    def __init__(self, folder, *, backend, size, seed):
        self._folder, self._backend, self._size, self._seed = folder, backend, size, seed
        self._random, self._weather = random.Random(seed), random.Random(seed + 1)
        self.counts = Counter()
        self._calm = False
        self._timers = []
        # The leader dies inside the request with which this count runs out.
        self._fuse, self._victim = None, None
        self._dead = threading.Event()

    def run(self, progress=lambda counts: None):
        """Give what is wrong at the end."""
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
                    self._people.repo.rename("org/renamed")
                progress(self.counts)
            self._calm_down()
            self.counts["Jenkins's failures"] = self._jenkins.faults_injected
            logs = "".join(replica.log.read_text() for replica in self._replicas)
            self.counts["repairs"] = logs.count("repaired: ")
            return audit.findings(self._people, self._jenkins, self._database, logs, self.counts)

    def _set_up(self, running):
        folder = self._folder
        self._cluster = running.enter_context(Cluster()) if self._backend == "postgresql" else None
        url = self._cluster.url if self._cluster else f"sqlite:///{folder}/home/stagebot.db"
        github = self._github = running.enter_context(FakeGitHub(folder / "github"))
        jenkins = self._jenkins = running.enter_context(FakeJenkins(folder / "jenkins"))
        self._people = People(github, random.Random(self._seed + 2))
        jenkins.script.outcomes["test_left.py"] = self._people.outcome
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
        wait_until(lambda: audit.polled_at(self._database))

        github.deliver, github.mischief = self._send_webhook, self._github_request
        jenkins.fail_randomly(FAILING_ANSWERS, seed=self._seed)
        for _ in range(self._size.pull_requests):
            self._people.open_pull_request()

    def _round(self, *, commands):
        """Give commands while one replica is killed: mostly the leader, in the middle of a request."""
        if self._random.random() < 0.15:
            self._give(commands)
            self._random.choice(self._replicas).kill()
        else:
            self._give(commands // 2)
            self._victim = wait_until(self._leader, seconds=300)
            self._dead.clear()
            self._fuse = self._random.randint(1, 2 * _REQUESTS_PER_COMMAND * commands)
            self._give(commands - commands // 2)
            # With too little left to do, it dies between requests.
            while not self._dead.wait(1) and not self._idle():
                pass
            self._fuse = None
            self.counts["kills inside a request"] += self._dead.is_set()
            self._victim.kill()
        self.counts["kills"] += 1
        self._revive()

    def _give(self, commands):
        for _ in range(commands):
            self._people.command()
            self.counts["commands"] += 1
            time.sleep(self._random.uniform(0, 0.5))

    def _leader(self):
        self._revive()
        return next((replica for replica in self._replicas if replica.leads), None)

    def _idle(self):
        with suppress(StoreUnavailable):
            return not self._victim.leads or not audit.has_work_due(self._database)

    def _revive(self):
        # One that starts while the database is down gives up, as it should.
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

    def _calm_down(self):
        wait_until(self._leader, seconds=300)
        wait_until(lambda: time.sleep(0.5) or not audit.has_work_due(self._database), seconds=1200)
        self._calm = True
        self._github.land_late_writes()
        self._jenkins.recover()
        for timer in self._timers:
            timer.join()
        self._settle()
        # With nothing after it to put things right, only the poll can take this green back.
        green = [
            pr for pr in self._people.pull_requests if pr.open and pr.status and pr.status.state == "success"
        ]
        self._github.deliver = None
        for pr in green[::4]:
            self._people.retarget(pr)
        self._settle()

    def _settle(self):
        since = self._github.now()

        def quiet():
            time.sleep(0.5)
            self._revive()
            polled = (audit.polled_at(self._database) - since).total_seconds() > 1
            if not polled or audit.pending(self._database, self._jenkins):
                return False
            return not audit.differences(self._people.repo, self._database)

        # The audit says what is left.
        with suppress(AssertionError):
            wait_until(quiet, seconds=120 + self._size.commands)

    def _send_webhook(self, headers, body):
        weather = self._weather
        self.counts["webhooks"] += 1
        if weather.random() < DROPPED_WEBHOOKS:
            self.counts["webhooks dropped"] += 1
            return
        copies = [headers]
        if weather.random() < DOUBLED_WEBHOOKS:
            self.counts["webhooks doubled"] += 1
            copies.append(headers | weather.choice([{}, {"X-GitHub-Delivery": f"again-{weather.random()}"}]))
        for copy in copies:
            self._timers.append(threading.Timer(weather.uniform(0, 2), self._post, (copy, body)))
            self._timers[-1].start()

    def _post(self, headers, body):
        # As a load balancer would.
        for replica in self._weather.sample(self._replicas, len(self._replicas)):
            if replica.deliver(headers, body) in (200, 202):
                return
        self.counts["webhooks that nobody took"] += 1

    def _github_request(self, request):
        self._burn(1)
        self.counts["GitHub's answers"] += 1
        self._github.land_late_writes(older_than=LATE_BY)
        if self._calm or self._weather.random() >= FAILING_ANSWERS:
            return None
        name, fault = self._weather.choice(self._faults(request))
        self.counts["GitHub's failures"] += 1
        self.counts[f"GitHub's failures: {name}"] += 1
        return fault

    def _faults(self, request):
        weather, url = self._weather, self._github.url
        broken = weather.choice([500, 502, 503, None])
        crash = Fault(
            response=broken and Response(broken, {"message": "Server Error"}), after=weather.random() < 0.5
        )
        page = Response(200, b"<html>Sign in</html>", {"Content-Type": "text/html"})
        elsewhere = weather.choice([f"{request.path}?{urlencode(request.query)}", "/login"])
        redirect = Response(weather.choice([301, 302, 307]), headers={"Location": url + elsewhere})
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
        self._burn(3)
        return self._weather.uniform(0, 4)

    def _burn(self, amount):
        if (fuse := self._fuse) is not None:
            self._fuse = fuse - amount if fuse > amount else None
            if self._fuse is None:
                self._victim.process.kill()
                self._dead.set()
