"""The bodies of OpenAI's two requests, and how they map to the engine's prompts and options.

A parameter that the engine cannot honour is accepted only with the value that changes nothing.
"""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from engine.config.validation import Schema, explain
from engine.runtime.prompts import is_batch
from engine.server.errors import ApiError

# The most choices in one request: its prompts times `n`.
MAX_CHOICES = 128
_SYSTEM_ROLES = ("system", "developer")


def _only(*harmless: object) -> AfterValidator:
    def check(value: object) -> object:
        if value not in harmless:
            raise ValueError(f"only {' or '.join(json.dumps(each) for each in harmless)} is supported")
        return value

    return AfterValidator(check)


class _Object(Schema):
    model_config = ConfigDict(extra="forbid", strict=True)


class _StreamOptions(_Object):
    include_usage: bool = False
    include_obfuscation: Annotated[bool, _only(False)] = False


class Body(_Object):
    """What both requests have. `SamplingParams` checks the ranges of the options that go to it unchanged."""

    model: str | None = None
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)] = 1
    temperature: Annotated[float, Field(ge=0, le=2)] = 1
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: Annotated[int, Field(ge=-(1 << 63), lt=1 << 64)] | None = None
    stop: Any = None
    logit_bias: Annotated[Any, _only({})] = None
    # These only label the request.
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    metadata: dict[str, str] | None = None
    # These are not OpenAI's.
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    ignore_eos: bool = False
    return_token_ids: bool = False

    @classmethod
    def read(cls, data: bytes) -> Self:
        try:
            values = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise ApiError(400, f"the body is not JSON: {error}") from None
        if not isinstance(values, dict):
            raise ApiError(400, "the body must be a JSON object")
        try:
            return cls.model_validate(values)
        except ValidationError as errors:
            first = errors.errors()[0]
            param = ".".join(map(str, first["loc"]))
            is_unknown = first["type"] == "extra_forbidden"
            message = f"{param} is not supported" if is_unknown else explain(errors)
            raise ApiError(400, message, param=param or None) from None

    def prompts(self) -> list[Any]:
        raise NotImplementedError

    def has_text(self) -> bool:
        return True

    def options(self) -> dict[str, Any]:
        same = "n min_p stop presence_penalty frequency_penalty repetition_penalty"
        return {name: getattr(self, name) for name in same.split()} | {
            # In OpenAI's API, a `top_p` of 0 keeps only the likeliest token.
            "temperature": 0 if self.top_p == 0 else self.temperature,
            "top_p": self.top_p or None,
            # Other servers' clients send these for all tokens.
            "top_k": None if self.top_k in (-1, 0) else self.top_k,
            "max_new_tokens": self.max_tokens,
            "seed": None if self.seed is None else self.seed % (1 << 64),
            "stop_token_ids": [] if self.ignore_eos else None,
        }


class CompletionBody(Body):
    prompt: Any
    logprobs: int | None = None
    echo: Annotated[bool, _only(False)] = False
    suffix: Annotated[str, _only("")] = ""
    best_of: Annotated[int, _only(1)] = 1

    def prompts(self) -> list[Any]:
        prompts = self.prompt if self.prompt and is_batch(self.prompt) else [self.prompt]
        if len(prompts) * self.n > MAX_CHOICES:
            raise ApiError(400, f"the number of prompts times n is over {MAX_CHOICES}", param="prompt")
        for prompt in prompts:
            is_ids = isinstance(prompt, list) and all(type(token) is int for token in prompt)
            if not (is_ids or isinstance(prompt, str)):
                raise ApiError(400, "prompt must be text, token ids, or a list of either", param="prompt")
        return prompts

    def has_text(self) -> bool:
        return any(isinstance(prompt, str) for prompt in self.prompts())

    def options(self) -> dict[str, Any]:
        return super().options() | {"logprobs": self.logprobs}


def _check_tool(tool: dict[str, Any]) -> dict[str, Any]:
    """A tool stays a dictionary, since the order of its keys shows in the prompt."""
    function = tool.get("function")
    if tool.get("type") != "function" or not isinstance(function, dict) or not function.get("name"):
        raise ValueError('should be like {"type": "function", "function": {"name": "..."}}')
    if function.get("strict"):
        raise ValueError("strict is not supported")
    return tool


def _join_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list) and all(isinstance(p, dict) and type(p.get("text")) is str for p in content):
        return "\n".join(part["text"] for part in content)
    raise ValueError("should be text, or a list of text parts")


def _parse_arguments(arguments: str) -> Any:
    """Templates write the arguments as JSON themselves. Those that a model got wrong stay text."""
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments


class _Function(Schema):
    name: str
    arguments: str


class _Call(Schema):
    id: str = ""
    function: _Function


class _Message(Schema):
    """Clients send our own messages back with keys of theirs, so unknown ones are not refused."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[Any, AfterValidator(_join_text)] = None
    name: str | None = None
    tool_calls: list[_Call] = Field(default_factory=list)
    tool_call_id: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None

    def for_template(self) -> dict[str, Any]:
        if self.content is None and self.role != "assistant":
            raise ApiError(400, f"a {self.role} message has no content", param="messages")
        # Few templates know `developer`, and GPT-OSS's treats both alike.
        role = "system" if self.role == "developer" else self.role
        message = self.model_dump(include={"name", "tool_call_id"}, exclude_none=True)
        message |= {"role": role, "content": self.content or ""}
        if reasoning := self.reasoning or self.reasoning_content:
            # Qwen's name for it, and GPT-OSS's, whose template refuses it beside both content and a call.
            message["reasoning_content"] = reasoning
            if not (self.content and self.tool_calls):
                message["thinking"] = reasoning
        for call in self.tool_calls:
            function = {"name": call.function.name, "arguments": _parse_arguments(call.function.arguments)}
            message.setdefault("tool_calls", []).append(
                {"id": call.id, "type": "function", "function": function}
            )
        return message


class _TemplateOptions(_Object):
    enable_thinking: bool | None = None


class ChatBody(Body):
    messages: Annotated[list[_Message], Field(min_length=1, max_length=10_000, fail_fast=True)]
    max_completion_tokens: Annotated[int, Field(ge=1)] | None = None
    logprobs: bool = False
    top_logprobs: Annotated[int, Field(ge=0, le=20)] = 0
    reasoning_effort: str | None = None
    tools: (
        Annotated[list[Annotated[dict[str, Any], AfterValidator(_check_tool)]], Field(fail_fast=True)] | None
    ) = None
    tool_choice: Annotated[Any, _only("auto", "none")] = "auto"
    parallel_tool_calls: bool = True
    response_format: Annotated[Any, _only({"type": "text"})] = None
    modalities: Annotated[Any, _only(["text"])] = None
    store: Annotated[bool, _only(False)] = False
    service_tier: Annotated[str, _only("auto", "default")] = "auto"
    chat_template_kwargs: _TemplateOptions = _TemplateOptions()

    def fit_harmony_template(self) -> None:
        """GPT-OSS's template drops a system message that is not first, and needs each tool's description."""
        instructions = [m.content for m in self.messages if m.role in _SYSTEM_ROLES and m.content]
        if instructions:
            others = [m for m in self.messages if m.role not in _SYSTEM_ROLES]
            self.messages = [_Message(role="system", content="\n\n".join(instructions)), *others]
        for tool in self.tools or ():
            tool["function"]["description"] = tool["function"].get("description") or ""

    def prompts(self) -> list[Any]:
        return [[message.for_template() for message in self.messages]]

    def options(self) -> dict[str, Any]:
        if self.top_logprobs and not self.logprobs:
            raise ApiError(400, "top_logprobs needs logprobs to be true", param="top_logprobs")
        tools = self.tools if self.tool_choice == "auto" else None
        if tools and not self.parallel_tool_calls:
            raise ApiError(400, "with tools, parallel_tool_calls must be true", param="parallel_tool_calls")
        return super().options() | {
            "max_new_tokens": self.max_completion_tokens or self.max_tokens,
            "logprobs": self.top_logprobs if self.logprobs else None,
            "tools": tools,
            "reasoning_effort": self.reasoning_effort,
            "enable_thinking": self.chat_template_kwargs.enable_thinking,
        }
