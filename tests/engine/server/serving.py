"""A real server on a free loopback port, in this process."""

import contextlib
import threading
import time

import pytest

from engine.server.app import create_app
from engine.server.serve import bind, http_server


@contextlib.contextmanager
def serving(llm, api_key=None):
    """Yield the server's address. Its model's name is `tiny`."""
    server = http_server(create_app(llm, "tiny", api_key))
    with bind("127.0.0.1", 0, has_key=False) as listener:
        listener.listen()
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def client_of(url, api_key="unused"):
    openai = pytest.importorskip("openai")
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{url}/v1", api_key=api_key, max_retries=0, http_client=http)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
