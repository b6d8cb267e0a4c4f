"""Runs the worker in a container. The container's own process only sleeps, so it can outlast the job."""

import contextlib
import math
import os
import shlex
import signal
import subprocess
import sys
import threading

from pipelines.worker.error_lines import telling_line
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.workspace.folder import START_SCRIPT

from .order import Site

# However the build ends, the container ends this long after the job and its debugging would have.
_SPARE_SECONDS = 600


def create(site: Site, gpus: str) -> None:
    """Pull the image if need be, and start the container, with `gpus` as its only GPUs."""
    spec = site.order.spec
    site.output.mkdir(parents=True, exist_ok=True)
    site.work.mkdir(exist_ok=True)
    options = [
        "--detach",
        "--rm",
        "--init",
        f"--name={site.container}",
        f"--user={os.getuid()}:{os.getgid()}",
    ]
    # Docker's 64 MB are too little for NCCL and for torch's data loaders.
    options.append("--shm-size=16g")
    # The image has no account for this user, whose name and home torch asks for.
    options += ["--env=USER=stagebot", f"--env=HOME={site.work}", f"--env=CUDA_VISIBLE_DEVICES={gpus}"]
    # CUDA images ask for every GPU unless they are told otherwise.
    options.append(f'--gpus="device={gpus}"' if gpus else "--env=NVIDIA_VISIBLE_DEVICES=void")
    options += [f"--volume={path}:{path}:ro" for path in (site.bundle, site.source, site.outputs)]
    options += [f"--volume={path}:{path}" for path in (site.output, site.work)]
    options += shlex.split(os.environ.get("STAGEBOT_DOCKER_OPTIONS", ""))
    lifetime = math.ceil(spec.timeout_seconds + spec.debug_seconds + _SPARE_SECONDS)
    try:
        answer = _docker("run", *options, "--entrypoint=sleep", str(spec.image), str(lifetime))
    except FileNotFoundError:
        raise InfrastructureError("the platform names an image, and the agent has no docker") from None
    if answer.returncode:
        raise InfrastructureError(f"the container did not start: {telling_line(answer.stdout)}")


def attend(site: Site) -> None:
    """Stand in for the worker on the agent. `docker exec` passes on no signal, so a stop closes its input."""
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as line:
        signal.signal(signal.SIGTERM, lambda *_: line.close())
        command = ["python3", "-I", "-S", "-B", str(site.bundle), "contained"]
        subprocess.run(["docker", "exec", "--interactive", site.container, *command], stdin=reading)


def work(site: Site) -> None:
    """Run the worker, inside the container, and stop it when the input ends."""
    arguments = [site.output / "spec.json", site.output, site.workspace]
    worker = subprocess.Popen(
        [sys.executable, "-I", "-S", START_SCRIPT, "job", *arguments], stdin=subprocess.DEVNULL
    )

    def stop_at_the_end_of_input() -> None:
        os.read(0, 1)
        worker.terminate()

    threading.Thread(target=stop_at_the_end_of_input, daemon=True).start()
    worker.wait()


def entering(site: Site) -> str:
    return shlex.join(["docker", "exec", "-it", site.container, "sh", str(site.workspace / "enter")])


def remove(site: Site) -> None:
    with contextlib.suppress(FileNotFoundError):
        _docker("rm", "--force", site.container)


def _docker(*arguments: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        ["docker", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
