"""The server's routes."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from engine.errors import EngineError
from engine.runtime.llm import LLM
from engine.server.access import AccessCheck
from engine.server.bodies import Body, ChatBody, CompletionBody
from engine.server.driver import Driver
from engine.server.errors import ApiError
from engine.server.metrics import Metrics
from engine.server.response import GenerationResponse
from engine.server.writers import ChatWriter, CompletionWriter, Writer

# A prompt of 131,072 tokens takes about a megabyte, as text or as ids.
MAX_BODY_BYTES = 4 << 20
# OpenAI's default for a completion. A chat has no limit but the model's.
_COMPLETION_TOKENS = 16


def create_app(llm: LLM, name: str, api_key: str | None) -> FastAPI:
    reader, driver, metrics = llm.prompts, Driver(llm.loop), Metrics(llm.loop)
    tokenizer = reader.tokenizer if reader.has_tokenizer else None
    card = {
        "id": name,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "stagebot",
        "max_model_len": reader.max_positions,
    }

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with driver.started():
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.add_middleware(AccessCheck, api_key=api_key)
    for kind in (ApiError, EngineError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _answer_error)

    def check_model(model: str | None) -> None:
        if model not in (None, name):
            message = f"there is no model {model!r:.200}; this server has {name!r}"
            raise ApiError(404, message, code="model_not_found", param="model")

    def prepare(data: bytes, kind: type[Body], writer: type[Writer], default_tokens: int) -> Response:
        """Parse and tokenize. This is slow for a long prompt, so it runs off the event loop."""
        body = kind.read(data)
        check_model(body.model)
        # The reader's own error would show the model's path.
        if tokenizer is None and body.has_text():
            raise ApiError(400, "the model has no tokenizer, so it takes only a prompt of token ids")
        if isinstance(body, ChatBody) and reader.reply_format.is_harmony:
            body.fit_harmony_template()
        params = reader.params(body.options())
        if params.tools and not reader.reply_format.has_tool_calls:
            raise ApiError(400, "the engine cannot read this model's tool calls", param="tools")
        replies = [reply for each in body.prompts() for reply in reader.replies(each, params, default_tokens)]
        return GenerationResponse(writer(body, replies, name, tokenizer), driver, metrics)

    @app.post("/v1/completions")
    async def completions(request: Request) -> Response:
        data = await _read_body(request)
        return await asyncio.to_thread(prepare, data, CompletionBody, CompletionWriter, _COMPLETION_TOKENS)

    @app.post("/v1/chat/completions")
    async def chat_completions(request: Request) -> Response:
        data = await _read_body(request)
        return await asyncio.to_thread(prepare, data, ChatBody, ChatWriter, reader.max_positions)

    @app.get("/v1/models")
    async def models() -> Response:
        return JSONResponse({"object": "list", "data": [card]})

    @app.get("/v1/models/{model:path}")
    async def model(model: str) -> Response:
        check_model(model)
        return JSONResponse(card)

    @app.get("/health")
    async def health() -> Response:
        if not driver.is_healthy:
            raise ApiError(503, "the model's steps keep failing; see the server's log")
        return JSONResponse({"status": "ok"})

    @app.get("/metrics")
    async def exposition() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _read_body(request: Request) -> bytes:
    data = bytearray()
    async for part in request.stream():
        data += part
        if len(data) > MAX_BODY_BYTES:
            raise ApiError(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB")
    return bytes(data)


async def _answer_error(request: Request, error: Exception) -> Response:
    match error:
        case ApiError():
            return error.response()
        case EngineError():
            return ApiError.of(error, 400).response()
        case HTTPException():
            return ApiError(
                error.status_code, f"{error.detail}: {request.method} {request.url.path}"
            ).response()
        case ClientDisconnect():
            return ApiError(400, "the body is incomplete").response()
    return ApiError(500, "the server failed; see its log").response()
