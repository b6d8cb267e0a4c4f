"""Sends webhooks from a process of its own, so cheaply that the server's time is what is measured."""

import asyncio
import multiprocessing
import re
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor

# A webhook's headers and body.
Webhook = tuple[Mapping[str, str], bytes]


class Client:
    def __init__(self) -> None:
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def flat_out(self, port: int, webhooks: Sequence[Webhook], *, count: int, connections: int) -> float:
        """Give the deliveries a second, with each connection sending again once it has its answer."""
        return self._process.submit(_run, _flat_out, port, webhooks, count, connections).result()

    def paced(
        self, port: int, webhooks: Sequence[Webhook], *, count: int, rate: float
    ) -> Future[list[float]]:
        """Give each answer's delay from when its delivery was due. Each has a new connection."""
        return self._process.submit(_run, _paced, port, webhooks, count, rate)

    def close(self) -> None:
        self._process.shutdown()


def _run(work, port, webhooks, count, pace):
    requests = [_request(*webhooks[number % len(webhooks)]) for number in range(count)]
    return asyncio.run(work(port, requests, pace))


def _request(headers: Mapping[str, str], body: bytes) -> bytes:
    own = {"Host": "127.0.0.1", "Content-Length": len(body), "X-GitHub-Delivery": uuid.uuid4()}
    lines = "".join(f"{name}: {value}\r\n" for name, value in {**headers, **own}.items())
    return f"POST /webhook HTTP/1.1\r\n{lines}\r\n".encode() + body


async def _exchange(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: bytes) -> None:
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
    if not head.startswith(b"HTTP/1.1 202"):
        raise RuntimeError(f"a webhook was not stored: {head + body!r}")


async def _flat_out(port: int, requests: list[bytes], connections: int) -> float:
    async def send(share: list[bytes]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in share:
            await _exchange(reader, writer, request)
        writer.close()

    began = time.perf_counter()
    await asyncio.gather(*(send(requests[number::connections]) for number in range(connections)))
    return len(requests) / (time.perf_counter() - began)


async def _paced(port: int, requests: list[bytes], rate: float) -> list[float]:
    async def send(request: bytes, due: float) -> float:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        await _exchange(reader, writer, request)
        writer.close()
        return time.perf_counter() - due

    began, tasks = time.perf_counter(), []
    for number, request in enumerate(requests):
        await asyncio.sleep(began + number / rate - time.perf_counter())
        tasks.append(asyncio.create_task(send(request, began + number / rate)))
    return await asyncio.gather(*tasks)
