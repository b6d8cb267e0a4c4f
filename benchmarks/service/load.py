"""Loads a real `stagebot serve`, between the fake GitHub and the fake Jenkins.

Run `python -m benchmarks.service.load [--database postgresql]`. It exits 1 if a target is missed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.service.client import Client
from bot.store.database import Database
from bot.store.models import InboxEvent
from tests.bot.postgresql import Cluster, stop_cleanly_on_sigterm
from tests.bot.project import listing
from tests.bot.replicas import Replica, free_port, variables_for
from tests.bot.rig import REPOSITORY, wait_until
from tests.fakes.github import FakeGitHub
from tests.fakes.jenkins import FakeJenkins

LEAST_INTAKE_RATIO = 0.7
MOST_ACKNOWLEDGEMENT_SECONDS = 0.05
MOST_SUBMISSION_SECONDS = 1.0
MOST_MEMORY_GROWTH = 1.1

PULL_REQUESTS, SHARDS = 100, 20
RATE, SECONDS_PER_ROUND, ROUNDS = 100, 15, 4
# Connections, and the deliveries in one round on them.
INTAKES = ((1, 1000), (16, 2000))
INTAKE_ROUNDS = 7
FLOOD_RATE, FLOOD_SECONDS, FLOOD_COMMANDS = 300, 30, 5


def project(entries: int, shards: int) -> dict[str, str]:
    names = [f"test_all.py::test_{number}" for number in range(entries)]
    return {
        "test_lists/stages.yml": (
            "version: 1\nplatforms: {h100: {gpu: H100, sm: 90, label: gpu}}\n"
            f"stages: [{{name: H100-PyTorch, platform: h100, list: l0, shards: {shards}}}]\n"
        ),
        "test_lists/test-db/l0.yml": listing("l0", ({}, names)),
        "tests/test_all.py": "".join(f"def test_{number}():\n    pass\n" for number in range(entries)),
    }


def percentile(values: list[float], share: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[share - 1]


def judged(text: str, met: bool) -> bool:
    print(f"{text}  {'ok' if met else 'MISSED'}  (load average {os.getloadavg()[0]:.1f})", flush=True)
    return met


class Bench:
    def __init__(self, running: ExitStack, backend: str) -> None:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        url = running.enter_context(Cluster()).url if backend == "postgresql" else f"sqlite:///{folder}/db"
        self.github = running.enter_context(FakeGitHub(folder / "github"))
        self.jenkins = running.enter_context(FakeJenkins(folder / "jenkins"))
        self.jenkins.script.build_seconds = 86_400
        self.repo = self.github.create_repository(REPOSITORY, project(10 * SHARDS, SHARDS))
        self.pull_requests = [self.repo.open_pull_request({"lib.py": f"# {n}"}) for n in range(PULL_REQUESTS)]
        # Every one of these is stored and handled. In life, most deliveries are no concern of the bot's.
        self.webhooks = [self.github.encode(d) for d in self.github.deliveries if d.event == "pull_request"]

        self.database = Database(url)
        running.callback(self.database.close)
        self.client = Client()
        running.callback(self.client.close)
        self.bare_port = free_port()
        command = [sys.executable, "-m", "benchmarks.service.bare", url, str(self.bare_port)]
        bare = running.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        running.callback(bare.kill)
        bare.stdout.readline()

        variables = variables_for(self.github, home=folder, database_url=url, writes_per_hour=100_000)
        self.replica = running.enter_context(Replica(folder / "log", variables | self.jenkins.variables))
        self.replica.wait_until_ready()
        wait_until(lambda: self.replica.leads)
        self.github.deliver = self.replica.deliver

    def intake(self, connections: int, count: int) -> bool:
        """Alternate between the two servers, so that both meet the same machine. The first round warms up."""
        pairs = []
        for _ in range(1 + INTAKE_ROUNDS):
            pairs.append(
                [
                    self.client.flat_out(port, self.webhooks, count=count, connections=connections)
                    for port in (self.bare_port, self.replica.port)
                ]
            )
            self._forget_events()
        bare, ours = (statistics.median(rates) for rates in zip(*pairs[1:], strict=True))
        ratios = [ours / bare for bare, ours in pairs[1:]]
        ratio = statistics.median(ratios)
        return judged(
            f"Intake, {connections} at a time: {ours:.0f} a second, against {bare:.0f}: {ratio:.2f} times "
            f"(rounds from {min(ratios):.2f} to {max(ratios):.2f})",
            ratio >= LEAST_INTAKE_RATIO,
        )

    def fill_the_fleet(self) -> None:
        for pr in self.pull_requests:
            pr.comment("/bot run")
        jobs = PULL_REQUESTS * SHARDS
        wait_until(lambda: time.sleep(1) or len(self.jenkins.builds) == jobs, seconds=1200)
        self._wait_until_idle()
        print(f"{jobs:,} jobs are in flight.", flush=True)

    def steady_load(self) -> bool:
        count, delays, memory = RATE * SECONDS_PER_ROUND, [], []
        bare = self.client.paced(self.bare_port, self.webhooks, count=count, rate=RATE).result()
        for _ in range(ROUNDS):
            delays += self.client.paced(self.replica.port, self.webhooks, count=count, rate=RATE).result()
            memory.append(self.replica.metric("process_resident_memory_bytes") / 2**20)
        behind = self.replica.metric("stagebot_inbox_events")
        ours, theirs = percentile(delays, 99), percentile(bare, 99)
        quick = judged(
            f"Acknowledgement at {RATE} a second: p50 {percentile(delays, 50) * 1e3:.1f} ms, "
            f"p99 {ours * 1e3:.1f} ms; the bare endpoint's p99 {theirs * 1e3:.1f} ms; "
            f"{behind:.0f} events were waiting at the end",
            ours < MOST_ACKNOWLEDGEMENT_SECONDS,
        )
        growth = memory[-1] / memory[0]
        sizes = ", ".join(f"{size:.0f}" for size in memory)
        flat = judged(
            f"Memory after each {count:,}: {sizes} MiB: {growth:.2f} times", growth < MOST_MEMORY_GROWTH
        )
        self._wait_until_idle()
        return quick and flat

    def submission(self) -> bool:
        delays = []
        for number in range(40):
            pr = self.repo.open_pull_request({"lib.py": f"# later {number}"})
            self._wait_until_idle()
            delays.append(self._seconds_to_submit(pr))
        slow = percentile(delays, 95)
        text = f"Comment to submitted job: p50 {percentile(delays, 50):.2f} s, p95 {slow:.2f} s"
        return judged(text, slow < MOST_SUBMISSION_SECONDS)

    def flood(self) -> bool:
        """Nothing may be lost, memory must stay flat, and commands must be obeyed before the flood ends."""
        later = [self.repo.open_pull_request({"lib.py": f"# flood {n}"}) for n in range(FLOOD_COMMANDS)]
        self._wait_until_idle()
        count, commands = FLOOD_RATE * FLOOD_SECONDS, []
        stored, memory = self._deliveries_stored(), self.replica.metric("process_resident_memory_bytes")
        sending = self.client.paced(self.replica.port, self.webhooks, count=count, rate=FLOOD_RATE)
        for pr in later:
            time.sleep(FLOOD_SECONDS / FLOOD_COMMANDS / 2)
            commands.append(self._seconds_to_submit(pr))
        in_time = not sending.done()
        delays, ended = sending.result(), time.monotonic()
        growth = self.replica.metric("process_resident_memory_bytes") / memory
        self._wait_until_idle()
        drained, stored = time.monotonic() - ended, self._deliveries_stored() - stored
        return judged(
            f"Flood of {FLOOD_RATE} a second: {stored:,} of {count:,} stored; acknowledgement p50 "
            f"{percentile(delays, 50) * 1e3:.1f} ms, p99 {percentile(delays, 99) * 1e3:.1f} ms; memory "
            f"{growth:.2f} times; slowest command {max(commands):.2f} s; all handled {drained:.1f} s later",
            stored == count and in_time and growth < MOST_MEMORY_GROWTH,
        )

    def _seconds_to_submit(self, pr) -> float:
        before, began = len(self.jenkins.builds), time.monotonic()
        pr.comment('/bot run --stage-list "H100-PyTorch-1"')
        wait_until(lambda: len(self.jenkins.builds) > before)
        return next(reversed(self.jenkins.builds.values()))[0].started - began

    def _deliveries_stored(self) -> int:
        with self.database.read() as session:
            return session.query(InboxEvent).filter(InboxEvent.key.startswith("delivery:")).count()

    def _wait_until_idle(self) -> None:
        wait_until(lambda: time.sleep(0.3) or not self.replica.metric("stagebot_inbox_events"), seconds=1200)

    def _forget_events(self) -> None:
        """Spare the next measurement the backlog of this one: it would slow the baseline, which is next."""
        with self.database.append() as connection:
            connection.exec_driver_sql("UPDATE inbox SET handled_at = received_at WHERE handled_at IS NULL")

        def is_quiet() -> bool:
            before = self.replica.metric("process_cpu_seconds_total")
            time.sleep(0.5)
            return self.replica.metric("process_cpu_seconds_total") - before < 0.1

        wait_until(is_quiet)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=("sqlite", "postgresql"), default="sqlite")
    parser.add_argument("--only", choices=("intake", "fleet"))
    options = parser.parse_args()
    stop_cleanly_on_sigterm()
    with ExitStack() as running:
        bench, met = Bench(running, options.database), []
        if options.only != "fleet":
            met += [bench.intake(*intake) for intake in INTAKES]
        if options.only != "intake":
            bench.fill_the_fleet()
            met += [bench.steady_load(), bench.submission(), bench.flood()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
