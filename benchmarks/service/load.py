"""Measures a real `stagebot serve` that has 2,000 jobs running: its memory, and its time to submit a job.

Run `python -m benchmarks.service.load [--database postgresql]`. It exits 1 if a target is missed.
"""

import argparse
import sys
import time
from contextlib import ExitStack

from benchmarks.service.running_service import PULL_REQUESTS, SHARDS, RunningService, percentile, report
from tests.bot.postgresql import stop_cleanly_on_sigterm
from tests.bot.service_harness import wait_until

MOST_SUBMISSION_SECONDS = 1.0
MOST_MEMORY_GROWTH = 1.1

RATE, SECONDS_PER_ROUND, ROUNDS = 100, 15, 4


def start_jobs(service: RunningService) -> None:
    for pr in service.pull_requests:
        pr.comment("/bot run")
    jobs = PULL_REQUESTS * SHARDS
    wait_until(lambda: time.sleep(1) or len(service.jenkins.builds) == jobs, seconds=1200)
    service.wait_until_idle()
    print(f"{jobs:,} jobs are running.", flush=True)


def memory_stays_flat(service: RunningService) -> bool:
    memory = []
    for _ in range(ROUNDS):
        service.send_webhooks(rate=RATE, seconds=SECONDS_PER_ROUND)
        memory.append(service.replica.metric("process_resident_memory_bytes") / 2**20)
    growth, sizes = memory[-1] / memory[0], ", ".join(f"{size:.0f}" for size in memory)
    text = f"Memory after each {RATE * SECONDS_PER_ROUND:,} webhooks: {sizes} MiB: {growth:.2f} times"
    return report(text, growth < MOST_MEMORY_GROWTH)


def submission_is_quick(service: RunningService) -> bool:
    delays = [_seconds_to_submit(service, number) for number in range(40)]
    slow = percentile(delays, 95)
    text = f"Comment to submitted job: p50 {percentile(delays, 50):.2f} s, p95 {slow:.2f} s"
    return report(text, slow < MOST_SUBMISSION_SECONDS)


def _seconds_to_submit(service: RunningService, number: int) -> float:
    pr = service.repo.open_pull_request({"lib.py": f"# later {number}"})
    service.wait_until_idle()
    before, began = len(service.jenkins.builds), time.monotonic()
    pr.comment('/bot run --stage-list "H100-PyTorch-1"')
    wait_until(lambda: len(service.jenkins.builds) > before)
    return next(reversed(service.jenkins.builds.values()))[0].started - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=("sqlite", "postgresql"), default="sqlite")
    options = parser.parse_args()
    stop_cleanly_on_sigterm()
    with ExitStack() as running:
        service = RunningService(running, options.database)
        start_jobs(service)
        met = [memory_stays_flat(service), submission_is_quick(service)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
