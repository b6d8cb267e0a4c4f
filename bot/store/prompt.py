"""A PostgreSQL statement for a caller that can wait a moment, but not for a server that is slow or away."""

import select
import threading
import time
from contextlib import suppress
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from bot.store.connection import detached_connection
from bot.store.errors import Unanswered, WouldWait

_PATIENCE_SECONDS = 0.005
_NAME = b"prompt"


class PromptLine:
    """A connection for one statement, on libpq's own calls: the driver's cannot stop waiting and resume."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Held until the answer has been read, which another thread may do.
        self._turn = threading.Lock()
        self._connection: Any = None
        self._missed = False

    def prepare(self, statement: str) -> None:
        """Connect, if `run` has lacked a connection. This waits; after a failure, `run` goes on refusing."""
        if not self._missed or not self._turn.acquire(blocking=False):
            return
        try:
            self._missed = False
            with suppress(SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error):
                self._connection = self._connection or detached_connection(self._engine)
                # If this fails, so does the next `run`, which drops the connection.
                self._connection.pgconn.prepare(_NAME, statement.encode())
        finally:
            self._turn.release()

    def run(self, parameter: str) -> list[str]:
        """Commit the statement and give its first column; or raise `Unanswered`, or else `WouldWait`."""
        if not self._turn.acquire(blocking=False):
            raise WouldWait
        if self._connection is None:
            self._missed = True
            self._turn.release()
            raise WouldWait
        return self._exchange(parameter, [], deadline=time.monotonic() + _PATIENCE_SECONDS)

    def close(self) -> None:
        with self._turn:
            self._drop()

    def _exchange(self, parameter: str | None, results: list[Any], *, deadline: float | None) -> list[str]:
        try:
            if parameter is not None:
                self._connection.pgconn.send_query_prepared(_NAME, [parameter.encode()])
            answered = _receive(self._connection.pgconn, results, deadline)
            failed = any(result.error_message for result in results)
        except (OSError, self._engine.dialect.loaded_dbapi.Error):
            answered = failed = True
        if not answered:
            raise Unanswered(lambda: self._exchange(None, results, deadline=None))
        if failed:
            self._drop()
        self._turn.release()
        if failed:
            # The caller's other way meets an error that lasts, and names it.
            raise WouldWait
        return [results[0].get_value(row, 0).decode() for row in range(results[0].ntuples)]

    def _drop(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None


def _receive(line: Any, results: list[Any], deadline: float | None) -> bool:
    """Add to `results`, and say whether they are all there. Rows can come ahead of a commit that fails."""
    while True:
        unsent = line.flush()
        while not line.is_busy():
            if (result := line.get_result()) is None:
                return True
            results.append(result)
        socket = select.poll()
        socket.register(line.socket, select.POLLIN | (select.POLLOUT if unsent else 0))
        if not socket.poll(None if deadline is None else max(0, deadline - time.monotonic()) * 1000):
            return False
        line.consume_input()
