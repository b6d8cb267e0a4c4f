"""Runs the worker in a container. The main process only sleeps, so the container can outlive the job."""

import contextlib
import math
import os
import shlex
import signal
import subprocess
import sys
import threading

from pipelines.worker.errors import InfrastructureError
from pipelines.worker.one_line_errors import find_error_line
from pipelines.worker.workspace.folder import START_SCRIPT

from .build_folder import IMAGE_SCHEME, BuildFolder

# The container always ends this long after the job's time limit plus its `--debug` time.
_SPARE_SECONDS = 600


def create(build: BuildFolder, gpus: str) -> None:
    """Pull the image if need be, and start the container, with `gpus` as its only GPUs."""
    spec = build.request.spec
    build.output.mkdir(parents=True, exist_ok=True)
    build.work.mkdir(exist_ok=True)
    options = ["--detach", "--rm", "--init", f"--name={build.container}"]
    # Docker's default of 64 MB is too small for NCCL and for torch's data loaders.
    options.append("--shm-size=16g")
    options.append(f"--user={os.getuid()}:{os.getgid()}")
    # torch looks up the user's name and home, and the image has no account for this user.
    options += ["--env=USER=stagebot", f"--env=HOME={build.work}", f"--env=CUDA_VISIBLE_DEVICES={gpus}"]
    # CUDA images request every GPU by default.
    options.append(f'--gpus="device={gpus}"' if gpus else "--env=NVIDIA_VISIBLE_DEVICES=void")
    options += [f"--volume={mount}:{mount}:ro" for mount in spec.mounts]
    options += [f"--volume={path}:{path}:ro" for path in (build.bundle, build.source, build.outputs)]
    options += [f"--volume={path}:{path}" for path in (build.output, build.work)]
    options += shlex.split(os.environ.get("STAGEBOT_DOCKER_OPTIONS", ""))
    lifetime = math.ceil(spec.timeout_seconds + spec.debug_seconds + _SPARE_SECONDS)
    image = str(spec.image).removeprefix(IMAGE_SCHEME)
    try:
        answer = _docker("run", *options, "--entrypoint=sleep", image, str(lifetime))
    except FileNotFoundError:
        raise InfrastructureError("the platform names an image, and the agent has no docker") from None
    if answer.returncode:
        raise InfrastructureError(f"the container did not start: {find_error_line(answer.stdout)}")


def run_from_agent(build: BuildFolder) -> None:
    """Start the worker in the container. `docker exec` forwards no signals, so SIGTERM closes its stdin."""
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as line:
        signal.signal(signal.SIGTERM, lambda *_: line.close())
        command = ["python3", "-I", "-S", "-B", str(build.bundle), "contained"]
        subprocess.run(["docker", "exec", "--interactive", build.container, *command], stdin=reading)


def work(build: BuildFolder) -> None:
    """Inside the container: run the worker, and stop it when stdin closes."""
    arguments = [build.output / "spec.json", build.output, build.workspace]
    worker = subprocess.Popen(
        [sys.executable, "-I", "-S", START_SCRIPT, "job", *arguments], stdin=subprocess.DEVNULL
    )

    def stop_at_the_end_of_input() -> None:
        os.read(0, 1)
        worker.terminate()

    threading.Thread(target=stop_at_the_end_of_input, daemon=True).start()
    worker.wait()


def debug_command(build: BuildFolder) -> str:
    return shlex.join(["docker", "exec", "-it", build.container, "sh", str(build.workspace / "enter")])


def remove(build: BuildFolder) -> None:
    with contextlib.suppress(FileNotFoundError):
        _docker("rm", "--force", build.container)


def _docker(*arguments: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        ["docker", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
