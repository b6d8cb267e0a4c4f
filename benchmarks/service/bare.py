"""The baseline of intake: a FastAPI endpoint that makes one durable insert, straight through the driver."""

import socket
import sqlite3
import sys

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse


def main(url: str, port: int) -> None:
    if url.startswith("sqlite:///"):
        connection, mark = (
            sqlite3.connect(url.removeprefix("sqlite:///") + ".bare", isolation_level=None),
            "?",
        )
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
    else:
        import psycopg

        connection, mark = psycopg.connect(url, autocommit=True), "%s"
    connection.execute("CREATE TABLE bare (delivery TEXT PRIMARY KEY, body TEXT)")
    app = FastAPI()

    @app.post("/webhook")
    async def webhook(request: Request) -> JSONResponse:
        row = request.headers["x-github-delivery"], (await request.body()).decode()
        connection.execute(f"INSERT INTO bare VALUES ({mark}, {mark})", row)
        return JSONResponse({"accepted": True}, 202)

    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print("listening", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False)).run([listener])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
