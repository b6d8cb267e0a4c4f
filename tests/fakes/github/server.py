"""An HTTP server on loopback that starts and stops at once."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


@dataclass
class Response:
    status: int
    # Bytes are sent as they are, anything else as JSON.
    body: object = b""
    headers: dict = field(default_factory=dict)


@dataclass(kw_only=True)
class Request:
    method: str
    path: str
    query: dict
    # Names are in lower case.
    headers: dict = field(repr=False)
    body: bytes = field(repr=False)
    # The id of the operation in GitHub's description, such as `issues/create-comment`.
    operation: str | None = None
    response: Response | None = field(default=None, repr=False)

    @property
    def json(self):
        return json.loads(self.body)


class Refusal(Exception):
    """Ends a request with one of GitHub's error answers."""

    def __init__(self, status, message, *, errors=None, headers=None):
        body = {"message": message, "documentation_url": "https://example.org/rest", "status": str(status)}
        self.response = Response(status, body | ({"errors": errors} if errors else {}), headers or {})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        path, _, query = self.path.partition("?")
        request = Request(
            method=self.command,
            path=path,
            query=dict(parse_qsl(query)),
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
        )
        # A client that was killed between its headers and its body has asked nothing.
        whole = len(request.body) == int(self.headers.get("Content-Length", 0))
        response = self.server.respond(request) if whole else None
        if response is None:
            self.close_connection = True
            return
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response_only(response.status)
        headers = {"Content-Type": "application/json; charset=utf-8", "Content-Length": len(body)}
        for name, value in (headers | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = answer

    def handle(self):
        self.server.connections.add(self.connection)
        # Tests kill clients in mid-request.
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)


class LoopbackServer(ThreadingHTTPServer):
    """Answers with `respond(request)`, and closes the connection if that returns None."""

    request_queue_size = 128

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.connections = set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._stopping = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def server_bind(self):
        # The inherited method looks up the host's name, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def stop(self):
        if self._stopping:
            return
        self._stopping = True
        # Wakes the thread; `shutdown` would wait for its next poll.
        with suppress(ConnectionError):
            socket.create_connection(("127.0.0.1", self.server_port)).close()
        self._thread.join()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _serve(self):
        while not self._stopping:
            self.handle_request()
