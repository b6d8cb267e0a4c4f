"""Sends webhooks at a fixed rate from a separate process, so that the fakes' threads cannot delay it."""

import asyncio
import math
import multiprocessing
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor

# A webhook's headers and body.
Delivery = tuple[Mapping[str, str], bytes]


def send_webhooks(port: int, webhooks: Sequence[Delivery], *, count: int, rate: float) -> list[float]:
    """Return the seconds from when each delivery was due until its answer; infinity if it was not accepted.

    As with GitHub, each delivery has a new connection and does not wait for the earlier ones.
    """
    requests = [_request(*webhooks[number % len(webhooks)]) for number in range(count)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_run, port, requests, rate).result()


def _request(headers: Mapping[str, str], body: bytes) -> bytes:
    own = {"Host": "127.0.0.1", "Content-Length": len(body), "X-GitHub-Delivery": uuid.uuid4()}
    lines = "".join(f"{name}: {value}\r\n" for name, value in {**headers, **own}.items())
    return f"POST /webhook HTTP/1.1\r\n{lines}\r\n".encode() + body


def _run(port: int, requests: list[bytes], rate: float) -> list[float]:
    return asyncio.run(_send_all(port, requests, rate))


async def _send_all(port: int, requests: list[bytes], rate: float) -> list[float]:
    began, tasks = time.perf_counter(), []
    for number, request in enumerate(requests):
        due = began + number / rate
        await asyncio.sleep(due - time.perf_counter())
        tasks.append(asyncio.create_task(_send(port, request, due)))
    return await asyncio.gather(*tasks)


async def _send(port: int, request: bytes, due: float) -> float:
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(request)
        status_line = await reader.readline()
        writer.close()
    except OSError:
        return math.inf
    return time.perf_counter() - due if status_line.startswith(b"HTTP/1.1 202") else math.inf
