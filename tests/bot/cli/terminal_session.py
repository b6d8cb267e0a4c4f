"""Runs `stagebot` in a real pseudo-terminal."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

from tests.bot.cli.checkout import COMMAND

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")


class TerminalSession:
    def __init__(self, checkout, *words, columns=80):
        self._screen, device = os.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("HHHH", 40, columns, 0, 0))
        variables = {**os.environ, "STAGEBOT_HOME": str(checkout.home), "TERM": "xterm"}
        for name in ("NO_COLOR", "COLUMNS", "LINES"):
            variables.pop(name, None)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
        self._process = subprocess.Popen([*COMMAND, *words], cwd=checkout.path, env=variables, **streams)
        os.close(device)
        self.raw = b""

    @property
    def text(self):
        """Everything that was drawn, without colours and cursor movements."""
        return _CONTROL.sub("", self.raw.decode(errors="replace"))

    def wait_for(self, pattern):
        deadline = time.monotonic() + 120
        while not re.search(pattern, self.text):
            assert time.monotonic() < deadline and self._read(), f"no {pattern!r} in:\n{self.text[-3000:]}"

    def finish(self):
        """Read the rest, and return the exit status."""
        while self._read():
            pass
        return self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self.finish()
        os.close(self._screen)

    def _read(self):
        try:
            if select.select([self._screen], [], [], 1)[0]:
                self.raw += os.read(self._screen, 65536)
        except OSError:
            # Reading fails once the last writer has gone.
            return False
        return True
