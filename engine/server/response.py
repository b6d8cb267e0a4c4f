"""Runs one HTTP request's sequences, for as long as its client stays, and sends what they write."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncGenerator

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from engine.errors import EngineError
from engine.runtime.reply_parsers import Delta
from engine.server.driver import Driver
from engine.server.errors import ApiError
from engine.server.metrics import Metrics
from engine.server.writers import Json, Writer

_to_json = json.JSONEncoder(ensure_ascii=True, separators=(",", ":")).encode
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    # Or nginx would hold the chunks back.
    (b"x-accel-buffering", b"no"),
]


class GenerationResponse(Response):
    """Unlike `StreamingResponse`, it chooses its status at the first token, so early errors keep theirs."""

    def __init__(self, writer: Writer, driver: Driver, metrics: Metrics) -> None:
        super().__init__()
        self._writer, self._driver, self._metrics = writer, driver, metrics
        self._replies = writer.replies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with contextlib.aclosing(self._deltas(receive)) as deltas:
            if self._writer.body.stream:
                return await self._stream(deltas, send)
            async for _ in deltas:
                pass
        if self._is_complete:
            # With logprobs this can be megabytes, which would hold up the streams.
            has_logprobs = self._replies[0].request.params.logprobs is not None
            content = await asyncio.to_thread(self._whole) if has_logprobs else self._whole()
            await Response(content, media_type="application/json")(scope, receive, send)
        return None

    @property
    def _is_complete(self) -> bool:
        return all(reply.finish_reason for reply in self._replies)

    def _whole(self) -> str:
        choices = [self._writer.choice(index, reply.whole) for index, reply in enumerate(self._replies)]
        return _to_json(self._writer.document(choices, self._writer.usage()))

    async def _stream(self, deltas: AsyncGenerator[list[tuple[int, Delta]], None], send: Send) -> None:
        writer, has_begun, end = self._writer, False, ""
        try:
            async for news in deltas:
                chunks = [writer.document([writer.choice(*each)]) for each in news]
                if not has_begun:
                    await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
                    has_begun, chunks = True, writer.opening_chunks() + chunks
                events = "".join(map(_event, chunks))
                await send({"type": "http.response.body", "body": events.encode(), "more_body": True})
        except ApiError as error:
            if not has_begun:
                raise
            end = _event(error.body())
        else:
            if not self._is_complete:
                return
            if writer.body.stream_options.include_usage:
                end = _event(writer.document([], writer.usage()))
        await send({"type": "http.response.body", "body": f"{end}data: [DONE]\n\n".encode()})

    async def _deltas(self, receive: Receive) -> AsyncGenerator[list[tuple[int, Delta]], None]:
        """Yield what is new, with the index of each reply, until all have finished or the client has left."""
        news, start, is_first = asyncio.Event(), time.monotonic(), True
        with self._driver.running([reply.request for reply in self._replies], news):
            # The body has been read, so the only message left is that the client has gone.
            departure = asyncio.ensure_future(receive())
            departure.add_done_callback(lambda _: news.set())
            try:
                while not self._is_complete:
                    await news.wait()
                    news.clear()
                    if departure.done():
                        return
                    if found := self._read():
                        if is_first:
                            self._metrics.first_token.observe(time.monotonic() - start)
                            is_first = False
                        yield found
                    # A reply gives its last tokens first, and its error at the next reading.
                    if any(reply.request.error and reply.has_news for reply in self._replies):
                        news.set()
            finally:
                departure.cancel()
                self._metrics.duration.observe(time.monotonic() - start)
                for reply in self._replies:
                    self._metrics.count(reply)

    def _read(self) -> list[tuple[int, Delta]]:
        try:
            found = [(index, reply.read()) for index, reply in enumerate(self._replies) if reply.has_news]
        except EngineError as error:
            raise ApiError.of(error, 500) from None
        # Those that reached a stop string are still running.
        if ended := [
            self._replies[index].request for index, _ in found if self._replies[index].finish_reason
        ]:
            self._driver.abort(*ended)
        return found


def _event(document: Json) -> str:
    return f"data: {_to_json(document)}\n\n"
