"""Sends a real `stagebot serve` 100 webhooks a second for a minute, while it handles them.

Run `python -m benchmarks.service.intake [--database postgresql]`. It exits 1 if a target is missed.
"""

import argparse
import sys
import time
from contextlib import ExitStack

from sqlalchemy import select

from benchmarks.service.running_service import RunningService, percentile, report
from bot.store.models import InboxEvent
from tests.bot.postgresql import stop_cleanly_on_sigterm

RATE = 100
MOST_P99_SECONDS = 1.0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=("sqlite", "postgresql"), default="sqlite")
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    stop_cleanly_on_sigterm()
    with ExitStack() as running:
        service = RunningService(running, options.database)
        delays = service.send_webhooks(rate=RATE, seconds=options.seconds)
        ended, waiting = time.monotonic(), service.replica.metric("stagebot_inbox_events")
        service.wait_until_idle()
        drained = time.monotonic() - ended
        with service.database.read() as session:
            deliveries = select(InboxEvent.attempts).where(InboxEvent.key.startswith("delivery:"))
            failed_tries = session.scalars(deliveries).all()

    sent, stored, slow = len(delays), len(failed_tries), percentile(delays, 99)
    met = [
        report(
            f"Answers at {RATE} a second for {options.seconds} s: p50 {percentile(delays, 50) * 1e3:.0f} ms, "
            f"p99 {slow * 1e3:.0f} ms, slowest {max(delays) * 1e3:.0f} ms",
            slow <= MOST_P99_SECONDS,
        ),
        report(
            f"{stored:,} of {sent:,} stored, and handled with {sum(failed_tries)} failed tries; "
            f"{waiting:.0f} were waiting at the end, and none {drained:.1f} s later",
            stored == sent and not any(failed_tries),
        ),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
