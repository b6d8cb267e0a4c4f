"""Times the engine and each baseline in separate processes, to isolate their memory use and crashes."""

import multiprocessing
import traceback
from collections.abc import Callable, Iterator
from itertools import zip_longest
from multiprocessing.connection import Connection
from typing import NamedTuple

import torch

from benchmarks.engine.timing import wall_seconds
from benchmarks.engine.workloads import Workloads


class Measurement(NamedTuple):
    seconds: float
    # The process's peak GPU memory so far, loading included.
    reserved_bytes: int
    card: str
    # What the workload returned, if that is text.
    note: str = ""


class WorkloadProcess:
    def __init__(self, name: str, make: Callable[[], Workloads], works: list[str]) -> None:
        self.name, self.works = name, works
        # The parent never touches CUDA, so a fork is safe, and saves importing torch again.
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(make, theirs, self._pipe), name=name)
        self._process.start()
        theirs.close()

    def start(self, work: str, repeats: int) -> Callable[[], Measurement | None]:
        """Start `work`, and return a function that waits for its measurement, or None if it failed."""
        try:
            self._pipe.send((work, repeats))
        except OSError:
            return lambda: None
        return self._receive

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self) -> Measurement | None:
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            return None


def run_round(processes: list[WorkloadProcess]) -> Iterator[tuple[str, str, Measurement | None]]:
    """Yield each process's name, workload and measurement as soon as it is made.

    Compiling takes most of the time, so all processes warm up together. Then each is timed alone.
    """
    try:
        for works in zip_longest(*(process.works for process in processes)):
            active = [(process, work) for process, work in zip(processes, works, strict=True) if work]
            warming = [process.start(work, 1) for process, work in active]
            warm = [wait() for wait in warming]
            for (process, work), is_warm in zip(active, warm, strict=True):
                yield process.name, work, is_warm and process.start(work, 3)()
    finally:
        for process in processes:
            process.stop()


def _serve(make: Callable[[], Workloads], pipe: Connection, parents_end: Connection) -> None:
    # Close the parent's end, so that the loop below ends if the parent is killed.
    parents_end.close()
    works = make()
    while True:
        try:
            name, repeats = pipe.recv()
        except EOFError:
            return
        # A workload with a warm-up of its own is too long to run more than once.
        if warm_up := works.get(f"{name} warm-up"):
            pipe.send(_measure(warm_up if repeats == 1 else works[name], 1))
        else:
            pipe.send(_measure(works[name], repeats))


def _measure(work: Callable[[], object], repeats: int) -> Measurement | None:
    results: list[object] = []
    try:
        seconds = wall_seconds(lambda: results.append(work()), repeats)
    except Exception:  # One failed workload must not stop the others.
        traceback.print_exc()
        return None
    note = results[-1] if isinstance(results[-1], str) else ""
    if not torch.cuda.is_initialized():
        return Measurement(seconds, 0, "CPU", note)
    return Measurement(seconds, torch.cuda.max_memory_reserved(), torch.cuda.get_device_name(), note)
