"""A stand-in for `docker run`, `exec` and `rm`: `docker.py FOLDER COMMAND ...`.

It isolates nothing but the environment. Like the real one, `exec` passes on no signal.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def main(folder, command, *arguments):
    containers = Path(folder, "containers")
    words = [word for word in arguments if not word.startswith("-")]
    if command == "run":
        if words[0].startswith("missing"):
            sys.exit(f"docker: Error response from daemon: pull access denied for {words[0]}")
        for volume in values(arguments, "--volume"):
            assert Path(volume.partition(":")[0]).is_dir(), "docker would create it, for root"
        (name,) = values(arguments, "--name")
        (containers / name).write_text(json.dumps(arguments))
        return 0
    container = containers / words[0]
    if not container.exists():
        sys.exit(f"Error response from daemon: No such container: {words[0]}")
    if command == "rm":
        container.unlink()
        return 0
    started = json.loads(container.read_text())
    variables = dict(value.split("=", 1) for value in values(started, "--env"))
    variables |= {"PATH": os.environ["PATH"], "IMAGE": started[-2]}
    inside = arguments[arguments.index(words[0]) + 1 :]
    return subprocess.run(inside, cwd="/", env=variables, start_new_session=True).returncode


def values(arguments, option):
    return [word.partition("=")[2] for word in arguments if word.startswith(f"{option}=")]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
