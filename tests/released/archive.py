"""Saves an installation as text, and restores it in another folder on another day.

| File | Holds |
|---|---|
| `database.sql` | SQLite's dump, or `pg_dump`'s |
| `files.json` | Every other file, and each git repository as a `git fast-export` stream |
| `shown.json` | What the release showed, which the tests compare with |

The installation's folder is saved as `@FOLDER@`, and a date near the recording as `@DAY+0@`, `@DAY+6@` and so
on. Restoring makes day 0 a recent one, so that the default retention settings remove nothing.
"""

import json
import platform
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.released.installation import ROOT, git, write_files

DATA = ROOT / "tests/released/data"
DAYS_AGO = 2
# The database has its own dump. `workers` is a cache of the release's own source, named by its hash.
_LEFT_OUT = re.compile(r"home/(stagebot\.db(-wal|-shm)?$|workers/)")


def today():
    return datetime.now(UTC).date()


def write_json(path, mapping):
    """Write one key a line, which is compact and still gives a useful diff."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in mapping.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def save(installation, shown, target):
    repositories = [
        path.parent for path in installation.folder.rglob("HEAD") if path.with_name("objects").is_dir()
    ]
    files = {}
    for path in sorted(installation.folder.rglob("*")):
        name = path.relative_to(installation.folder).as_posix()
        if path in repositories:
            files[name] = {
                "export": git(path, "fast-export", "--all"),
                "config": (path / "config").read_text(),
                "HEAD": (path / "HEAD").read_text(),
            }
        elif path.is_file() and not _LEFT_OUT.match(name) and not set(repositories) & set(path.parents):
            files[name] = path.read_text()
    write_json(target / "files.json", files)
    write_json(target / "shown.json", shown)
    (target / "database.sql").write_text(_dump(installation))
    for path in target.iterdir():
        path.write_text(without_this_machine(path.read_text(), installation.folder))


def restore(installation, source):
    """Fill an empty installation, and return what the release showed of it."""
    day = today() - timedelta(days=DAYS_AGO)

    def read(name):
        text = (source / name).read_text().replace("@FOLDER@", str(installation.folder))
        return re.sub(r"@DAY\+(\d+)@", lambda match: str(day + timedelta(days=int(match[1]))), text)

    for name, content in json.loads(read("files.json")).items():
        path = installation.folder / name
        if isinstance(content, str):
            write_files(installation.folder, {name: content})
        else:
            git(installation.folder, "init", "--quiet", "--bare", "--template=", path)
            git(path, "fast-import", "--quiet", stdin=content.pop("export"))
            write_files(path, content)
    git(installation.checkout, "reset", "--quiet")

    with closing(installation.database.raw_connection()) as connection:
        driver = connection.driver_connection
        (driver.execute if installation.postgres_url else driver.executescript)(read("database.sql"))
        driver.commit()
    return json.loads(read("shown.json"))


def _dump(installation):
    if not installation.postgres_url:
        with closing(sqlite3.connect(installation.home / "stagebot.db")) as connection:
            return "\n".join(connection.iterdump()) + "\n"
    words = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", installation.postgres_url]
    dump = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    # Only psql understands these lines.
    return re.sub(r"^\\(un)?restrict .*\n", "", dump, flags=re.MULTILINE)


def without_this_machine(text, folder):
    """Replace this machine's paths, host name and ports, and the dates."""
    replacements = {
        str(folder): "@FOLDER@",
        # A pause ends within a week.
        **{str(today() + timedelta(days=days)): f"@DAY+{days}@" for days in range(8)},
        str(ROOT): "/opt/stagebot/src",
        sys.prefix: "/opt/stagebot",
        sys.base_prefix: "/usr",
    }
    for old, new in replacements.items():
        text = text.replace(old, new)
    text = re.sub(rf"\b{re.escape(platform.node())}\b", "node-1", text)
    assert f"{Path.home()}/" not in text
    return re.sub(r"http://127\.0\.0\.1:\d+", "https://github.example.org", text)
