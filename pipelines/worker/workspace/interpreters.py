"""Runs a short script in another Python interpreter, to learn its version, search path or packages."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


class InterpreterError(Exception):
    def __init__(self, python: Path):
        super().__init__(f"the interpreter {python} does not run on this machine")


def query_interpreter(
    python: Path,
    script: str,
    *,
    variables: Mapping[str, str] | None = None,
    seconds: float = 60,
    prefix: Sequence[str] = (),
) -> Any:
    """Run a script that prints one line of JSON, and return its value. Nothing is written to disk.

    `prefix` is a command, such as a sandbox's, that starts the interpreter.
    """
    try:
        done = subprocess.run(
            [*prefix, python, "-B", "-c", script],
            # In a checkout, one of its files could shadow a standard module.
            cwd="/",
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=seconds,
        )
        # A wrapper or a `sitecustomize` may have printed something first.
        return json.loads(done.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.SubprocessError) as error:
        raise InterpreterError(python) from error
