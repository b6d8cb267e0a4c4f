"""The chaos run at full size: `python -m tools.chaos --database postgresql`. It exits 1 on a finding."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.bot.postgresql import stop_cleanly_on_sigterm
from tools.chaos.run import FULL, SHORT, ChaosRun


def main():
    parser = argparse.ArgumentParser(prog="python -m tools.chaos", description=__doc__)
    parser.add_argument("--database", choices=("sqlite", "postgresql"), default="sqlite")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true", help="the size that the tests run")
    options = parser.parse_args()
    stop_cleanly_on_sigterm()

    folder, began = Path(tempfile.mkdtemp(prefix="stagebot-chaos.")), time.monotonic()
    print(f"The logs and the home are in {folder}", flush=True)

    def progress(counts):
        seconds = time.monotonic() - began
        print(f"{seconds:5.0f} s: {counts['commands']} commands, {counts['kills']} kills", flush=True)

    chaos = ChaosRun(
        folder, backend=options.database, size=SHORT if options.short else FULL, seed=options.seed
    )
    findings = chaos.run(progress)
    progress(chaos.counts)
    for name, count in sorted(chaos.counts.items()):
        print(f"{count:8,} {name}")
    print("\n".join(findings) or "Nothing was lost, doubled, left pending or wrongly green.")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
