"""Decides which of a pytest process's test files an input counts for."""

from collections import defaultdict
from collections.abc import Iterable

from .checkout_paths import CheckoutPaths
from .in_process.observer import LATER_TESTS, RUNNING_TESTS
from .record_chain import Field, Inputs, RecordChain


class Attribution:
    """An input counts for one test file alone, or goes on the chain and counts for all that end later."""

    def __init__(self, checkout: CheckoutPaths, chain: RecordChain):
        self._checkout, self._chain = checkout, chain
        # By process id, the test file that is running. There are several under xdist.
        self._running: dict[str, str] = {}
        # By test file: what counts for it alone, and the number of the moment at which it ended.
        self._own: dict[str, Inputs] = defaultdict(Inputs)
        self._ends: dict[str, int] = {}
        # The chain at each moment when a process changed its test file.
        self._moments: list[tuple[str, ...]] = []
        # The test files that end only with the process, because a fixture's teardown comes that late.
        self.lasting: set[str] = set()

    def switch(self, process: str, file: str) -> None:
        self._moments.append(self._chain.link())
        if ended := self._running.pop(process, ""):
            self._ends[ended] = len(self._moments) - 1
        if file:
            self._running[process] = file

    def add(self, field: Field, path: str, owner: str) -> None:
        owners = {owner} - {LATER_TESTS}
        if owner == RUNNING_TESTS:
            # A child process that uses another test file may be a server, and outlive the running one.
            running = set(self._running.values())
            owners = running if field != "read" or path in running else set()
        for file in owners:
            self._own[file].names[field].add(path)
        if field == "read" and (not owners or any(self._chain.has("read", file) for file in owners)):
            # A test file that counts for all the others brings with it those that it imports.
            for file in self.own_inputs([path]).names["read"] if path in self._own else [path]:
                self._chain.add("read", file)
        elif not owners:
            self._chain.add(field, path)

    def chain_after(self, files: Iterable[str]) -> tuple[str, ...]:
        """Return the records of all that the process had read when the last of these test files ended."""
        files = set(files)
        if not self._moments or not files.isdisjoint(self.lasting.union(self._running.values())):
            return self._chain.link()
        return self._moments[max((self._ends.get(file, 0) for file in files), default=0)]

    def own_inputs(self, files: Iterable[str]) -> Inputs:
        """Return these test files, those that they read or import, and the modules whose code they ran."""
        inputs, waiting = Inputs(), list(files)
        inputs.names["read"] |= {self._checkout.follow_links(file) for file in waiting}
        for file in waiting:
            for field, values in self._own[file].names.items():
                waiting += values - inputs.names[field] if field == "read" else ()
                inputs.names[field] |= values
        return inputs
