"""A PostgreSQL server on loopback that belongs to one test, which may therefore restart it."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.bot.replicas import free_port


def programs():
    """Return the folder of the server's programs, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def stop_cleanly_on_sigterm():
    """Have a script unwind as on Ctrl-C. A server is a daemon, and would otherwise outlive it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


class Cluster:
    def __enter__(self):
        # PostgreSQL refuses to run as root, and its own user cannot enter pytest's folders.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._data, self._port = tempfile.mkdtemp(prefix="stagebot-postgres."), free_port()
        if self._user:
            shutil.chown(self._data, self._user)
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        try:
            self._run("initdb", "--auth=trust", "--no-sync", "--encoding=UTF8", "--username=postgres")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.crash(check=False)
        shutil.rmtree(self._data, ignore_errors=True)

    def start(self):
        options = f"-c listen_addresses=127.0.0.1 -p {self._port} -k ''"
        self._run("pg_ctl", "start", "--wait", "--timeout=300", "-l", f"{self._data}/log", "-o", options)

    def crash(self, *, check=True):
        """Stop without a checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate", check=check)

    def _run(self, program, *words, check=True):
        command = [programs() / program, *words, "-D", self._data]
        subprocess.run(command, user=self._user, cwd="/", check=check, stdout=subprocess.DEVNULL)
