"""Records what a release writes and shows: `python -m tests.released.record COMMIT`.

It unpacks the commit, uses it as people would, and saves the outcome in `data/COMMIT/`. That takes a few
minutes, `pg_dump`, and the PostgreSQL that TEST_POSTGRES_URL names. Record each release once. If a test fails
on its data later, stagebot needs a migration: the data is what users have.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.released.archive import DATA
from tests.released.installation import ROOT

PARTS = {
    "sqlite": "record_home",
    "postgresql": "record_home",
    "lists": "record_lists",
    "models": "record_models",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as tree:
        archive = subprocess.run(
            ["git", "archive", options.commit], cwd=ROOT, check=True, stdout=subprocess.PIPE
        )
        subprocess.run(["tar", "-x"], cwd=tree, check=True, input=archive.stdout)
        # In the release's tree, the recorders import that release's code and its fake GitHub.
        shutil.copytree(DATA.parent, Path(tree, "tests/released"), dirs_exist_ok=True)
        for part in options.only:
            target = DATA / options.commit / part
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir(parents=True)
            subprocess.run(
                [sys.executable, "-m", f"tests.released.{PARTS[part]}", target], cwd=tree, check=True
            )


if __name__ == "__main__":
    main()
