"""Times contestants, each in a process of its own so that its memory and its crashes are its own."""

import multiprocessing
import traceback
from collections.abc import Callable, Iterator
from itertools import zip_longest
from multiprocessing.connection import Connection
from typing import NamedTuple

import torch

from benchmarks.engine.contestants import Works
from benchmarks.engine.timing import wall_seconds


class Measurement(NamedTuple):
    seconds: float
    # The most that the process has held on the GPU so far, loading included.
    reserved_bytes: int
    card: str


class Contestant:
    def __init__(self, name: str, make: Callable[[], Works], works: list[str]) -> None:
        self.name, self.works = name, works
        # The parent never touches CUDA, so a fork is safe, and saves importing torch again.
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(make, theirs, self._pipe), name=name)
        self._process.start()
        theirs.close()

    def ask(self, work: str, repeats: int) -> Callable[[], Measurement | None]:
        """Start `work`, and return the call that waits for its time. That gives None if it failed."""
        try:
            self._pipe.send((work, repeats))
        except OSError:
            return lambda: None
        return self._answer

    def end(self) -> None:
        self._process.kill()
        self._process.join()

    def _answer(self) -> Measurement | None:
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            return None


def run_round(contestants: list[Contestant]) -> Iterator[tuple[str, str, Measurement | None]]:
    """Yield each contestant's name with each of its works and the measurement, as soon as that is made.

    Compiling takes most of the time, so all warm up their next work together. Then each is timed alone.
    """
    try:
        for works in zip_longest(*(contestant.works for contestant in contestants)):
            heat = [(contestant, work) for contestant, work in zip(contestants, works, strict=True) if work]
            warming = [contestant.ask(work, 1) for contestant, work in heat]
            warm = [wait() for wait in warming]
            for (contestant, work), is_warm in zip(heat, warm, strict=True):
                yield contestant.name, work, is_warm and contestant.ask(work, 3)()
    finally:
        for contestant in contestants:
            contestant.end()


def _serve(make: Callable[[], Works], pipe: Connection, parents_end: Connection) -> None:
    # With it closed, a parent that is killed ends the loop below.
    parents_end.close()
    works = make()
    while True:
        try:
            name, repeats = pipe.recv()
        except EOFError:
            return
        pipe.send(_measure(works[name], repeats))


def _measure(work: Callable[[], object], repeats: int) -> Measurement | None:
    try:
        seconds = wall_seconds(work, repeats)
    except Exception:  # Whatever stops one piece of work must not stop the others.
        traceback.print_exc()
        return None
    if not torch.cuda.is_initialized():
        return Measurement(seconds, 0, "CPU")
    return Measurement(seconds, torch.cuda.max_memory_reserved(), torch.cuda.get_device_name())
