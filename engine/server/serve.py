"""Takes the port, loads the model, and serves until a signal comes."""

import gc
import os
import socket
import sys
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from engine.errors import EngineError
from engine.runtime.llm import LLM
from engine.server.access import is_loopback
from engine.server.app import create_app

# Not a flag, since other users of the machine can read a command line.
API_KEY_VARIABLE = "ENGINE_API_KEY"

# How long running requests get to finish after a signal.
_STOP_SECONDS = 10
# Longer than clients keep an idle connection, so that none sends a request on one that is being closed.
_KEEP_ALIVE_SECONDS = 120


def serve(load: Callable[[], LLM], name: str, host: str, port: int) -> None:
    api_key = os.environ.get(API_KEY_VARIABLE, "").strip() or None
    # A wrong address must fail before the weights take minutes to load.
    with bind(host, port, has_key=api_key is not None) as listener:
        llm = load()
        app = create_app(llm, name, api_key)
        llm.loop.warm_up()
        # A full collection would otherwise go through all of torch's objects, and stall the steps.
        gc.collect()
        gc.freeze()
        # A step releases the interpreter lock at each torch call, and by default waits 5 ms to get it back.
        sys.setswitchinterval(0.0005)
        try:
            listener.listen()
        except OSError as error:
            raise EngineError(f"cannot listen on {host} port {port}: {error}") from None
        address, port = listener.getsockname()[:2]
        address = f"[{address}]" if ":" in address else address
        print(f"Serving {name} at http://{address}:{port}/v1", flush=True)
        http_server(app).run([listener])


def bind(host: str, port: int, *, has_key: bool) -> socket.socket:
    """Return a socket that does not listen yet, so that clients are refused until the model is ready."""
    if not 0 <= port < 1 << 16:
        raise EngineError(f"port {port} is not between 0 and 65535")
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not has_key and not is_loopback(str(address[0])):
            raise EngineError(f"other machines can reach {host}, so set an API key in {API_KEY_VARIABLE}")
        # asyncio sends chunks without delay (TCP_NODELAY) only if the socket names its protocol.
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise EngineError(f"cannot listen on {host} port {port}: {error}") from None
    return listener


def http_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    return uvicorn.Server(config)
