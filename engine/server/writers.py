"""Writes replies as OpenAI's JSON, whole or in chunks. Plain dictionaries keep a chunk cheap."""

import time
import uuid
from collections.abc import Sequence
from typing import Any, ClassVar

from engine.runtime.reply import Reply
from engine.runtime.reply_parsers import Delta
from engine.runtime.request import TokenLogprobs
from engine.runtime.tokenizer import Tokenizer
from engine.server.bodies import Body

Json = dict[str, Any]

# JSON has no infinity, and this is what OpenAI sends in its place.
_LEAST_LOGPROB = -9999.0


class Writer:
    """One request's response. Each reply is a choice, and each call writes what it has gained."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    def __init__(self, body: Body, replies: Sequence[Reply], model: str, tokenizer: Tokenizer | None) -> None:
        self.body, self.replies, self._tokenizer = body, replies, tokenizer
        self._head = {
            "id": f"{self.id_prefix}-{uuid.uuid4().hex}",
            "object": self.chunk_object if body.stream else self.whole_object,
            "created": int(time.time()),
            "model": model,
        }
        self._tokens_written = [0] * len(replies)

    def document(self, choices: list[Json], usage: Json | None = None) -> Json:
        return {**self._head, "choices": choices, "usage": usage}

    def opening_chunks(self) -> list[Json]:
        """Return what a stream sends before its first token."""
        return []

    def usage(self) -> Json:
        # The `n` samples of a prompt count it once.
        firsts = [reply.request for reply in self.replies[:: self.body.n]]
        prompt = sum(request.prompt_length for request in firsts)
        completion = sum(len(reply.token_ids) for reply in self.replies)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": sum(request.cached_tokens for request in firsts)},
        }

    def choice(self, index: int, delta: Delta) -> Json:
        reply, start = self.replies[index], self._tokens_written[index]
        self._tokens_written[index] = end = len(reply.token_ids)
        tokens = reply.token_ids[start:]
        choice = {"index": index, **self._content(index, delta), "logprobs": None}
        if reply.request.params.logprobs is not None:
            choice["logprobs"] = self._logprobs(index, tokens, reply.request.logprobs[start:end])
        if self.body.return_token_ids or self._tokenizer is None:
            choice["token_ids"] = tokens
        return choice | {"finish_reason": reply.finish_reason}

    def _content(self, index: int, delta: Delta) -> Json:
        raise NotImplementedError

    def _logprobs(self, index: int, tokens: list[int], logprobs: list[TokenLogprobs]) -> Json:
        raise NotImplementedError

    def _token(self, token: int, logprob: float) -> Json:
        data = self._tokenizer.token_bytes(token) if self._tokenizer else f"token_id:{token}".encode()
        text = data.decode(errors="backslashreplace")
        return {"token": text, "logprob": max(logprob, _LEAST_LOGPROB), "bytes": list(data)}


class CompletionWriter(Writer):
    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._offsets = [0] * len(self.replies)

    def _content(self, index: int, delta: Delta) -> Json:
        return {"text": delta.text, **_beside_the_answer(delta)}

    def _logprobs(self, index: int, tokens: list[int], logprobs: list[TokenLogprobs]) -> Json:
        columns: Json = {"tokens": [], "token_logprobs": [], "top_logprobs": [], "text_offset": []}
        for token, (logprob, top) in zip(tokens, logprobs, strict=True):
            own, others = self._token(token, logprob), [self._token(*each) for each in top]
            columns["tokens"].append(own["token"])
            columns["token_logprobs"].append(own["logprob"])
            columns["top_logprobs"].append({each["token"]: each["logprob"] for each in (*others, own)})
            columns["text_offset"].append(self._offsets[index])
            # Count the bytes that begin a character, since a token may hold part of one.
            self._offsets[index] += sum(byte & 0xC0 != 0x80 for byte in own["bytes"])
        return columns


class ChatWriter(Writer):
    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._calls_written = [0] * len(self.replies)

    def opening_chunks(self) -> list[Json]:
        # OpenAI's client needs every choice to begin like this, in order. Otherwise it counts the first
        # logprobs twice, and fails if a later choice speaks first.
        empty = {"delta": {"role": "assistant", "content": ""}, "logprobs": None, "finish_reason": None}
        return [self.document([{"index": index, **empty}]) for index in range(len(self.replies))]

    def _content(self, index: int, delta: Delta) -> Json:
        message = _beside_the_answer(delta)
        if not self.body.stream:
            content = delta.text or (None if delta.tool_calls else "")
            return {"message": {"role": "assistant", "content": content, **message}}
        if delta.text:
            message["content"] = delta.text
        for call in message.get("tool_calls", ()):
            call["index"] = self._calls_written[index]
            self._calls_written[index] += 1
        return {"delta": message}

    def _logprobs(self, index: int, tokens: list[int], logprobs: list[TokenLogprobs]) -> Json:
        content = [
            self._token(token, logprob) | {"top_logprobs": [self._token(*each) for each in top]}
            for token, (logprob, top) in zip(tokens, logprobs, strict=True)
        ]
        return {"content": content, "refusal": None}


def _beside_the_answer(delta: Delta) -> Json:
    fields: Json = {}
    if delta.reasoning:
        # OpenAI's API has no field for it, and clients read one of these two.
        fields["reasoning"] = fields["reasoning_content"] = delta.reasoning
    for call in delta.tool_calls:
        function = {"name": call.name, "arguments": call.arguments}
        entry = {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
        fields.setdefault("tool_calls", []).append(entry)
    return fields
