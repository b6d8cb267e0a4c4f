"""Splits a model's tokens into its answer, its reasoning and its tool calls, as they arrive.

Markers are found by their ids in the model's own tokenizer, so text that only spells one stays text.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from engine.runtime.tokenizer import Tokenizer

_HARMONY_MARKER = re.compile(r"<\|(start|channel|constrain|message|end|call|return)\|>")
_THINK_TAGS = ("<think>", "</think>")
_TOOL_TAGS = ("<tool_call>", "</tool_call>")


@dataclass(frozen=True)
class ToolCall:
    name: str
    # As the model wrote them: JSON, unless it made a mistake or was cut off.
    arguments: str


@dataclass
class Delta:
    """What a reply has gained since the last delta. A tool call comes whole."""

    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.text or self.reasoning or self.tool_calls)


class ReplyParser:
    """For a model with no markers, whose whole reply is the answer."""

    def __init__(self, tokenizer: Tokenizer, after: Sequence[int]) -> None:
        self._tokenizer, self._detokenizer = tokenizer, tokenizer.detokenizer(after)
        self._section: Literal["text", "reasoning", "call", "header"] = "text"
        # The text of a call or a header, which means nothing until it is whole.
        self._held = ""

    def push(self, token: int, delta: Delta) -> None:
        self._write(self._detokenizer.push(token), delta)

    def finish(self, delta: Delta) -> None:
        self._flush(delta)

    def _flush(self, delta: Delta) -> None:
        self._write(self._detokenizer.flush(), delta)
        self._detokenizer = self._tokenizer.detokenizer()

    def _write(self, text: str, delta: Delta) -> None:
        if self._section == "text":
            delta.text += text
        elif self._section == "reasoning":
            delta.reasoning += text
        else:
            self._held += text


class HarmonyParser(ReplyParser):
    """GPT-OSS: a reply is several messages, each `<|start|>HEADER<|message|>CONTENT<|end|>`.

    The header names a channel, and for a tool call a recipient, in either order. Only the channel `final`
    is the answer. Text outside any message, as after a plain prompt, is too.
    """

    def __init__(self, tokenizer: Tokenizer, markers: dict[int, str], prompt: Sequence[int]) -> None:
        super().__init__(tokenizer, prompt)
        self._markers, self._recipient = markers, ""
        self._sections_written: set[str] = set()
        self._is_new_message = self._wrote_marker = False
        # The prompt usually ends inside the first header, and may end inside a message.
        starts = (index for index in reversed(range(len(prompt))) if markers.get(prompt[index]) == "start")
        for token in prompt[next(starts, 0) :]:
            if token in markers or self._section == "header":
                self.push(token, Delta())
        self._prompt_header, self._wrote_marker = self._held, False

    def push(self, token: int, delta: Delta) -> None:
        marker = self._markers.get(token)
        if marker is None:
            return super().push(token, delta)
        self._flush(delta)
        self._wrote_marker = True
        if self._section != "header" or marker in ("start", "end", "call", "return"):
            self._end_message(delta)
        if marker == "message":
            self._begin_content()
        elif marker in ("channel", "constrain"):
            self._held += f" <{marker}>"
        return None

    def finish(self, delta: Delta) -> None:
        self._flush(delta)
        written = self._held.removeprefix(self._prompt_header)
        # A model that answers without ever closing the prompt's header must not lose its text.
        is_plain = not self._wrote_marker and "<channel>" not in self._held
        if self._section == "header" and is_plain and not re.match(r"\s*to(=|$)", written):
            delta.text += written
        self._end_message(delta)

    def _begin_content(self) -> None:
        recipient = re.search(r"\bto=(?!assistant\b)(?:functions\.)?(\S+)", self._held)
        channel = re.search(r"<channel>\s*(\w+)", self._held)
        if recipient:
            self._section, self._recipient = "call", recipient[1]
        else:
            self._section = "reasoning" if channel and channel[1] != "final" else "text"
        self._held, self._is_new_message = "", True

    def _end_message(self, delta: Delta) -> None:
        if self._section == "call":
            delta.tool_calls.append(ToolCall(self._recipient, self._held))
        self._section, self._held = "header", ""

    def _write(self, text: str, delta: Delta) -> None:
        if text and self._section in ("text", "reasoning"):
            if self._is_new_message and self._section in self._sections_written:
                text = "\n" + text
            self._is_new_message = False
            self._sections_written.add(self._section)
        super()._write(text, delta)


class TagParser(ReplyParser):
    """Qwen and others: `<think>REASONING</think>ANSWER<tool_call>JSON</tool_call>`."""

    def __init__(self, tokenizer: Tokenizer, tags: dict[int, str], prompt: Sequence[int]) -> None:
        super().__init__(tokenizer, ())
        self._tags, self._follows_tag, self._has_begun = tags, False, False
        # Some templates open the reasoning themselves, and may add a line break.
        if [tags[token] for token in prompt[-2:] if token in tags][-1:] == ["<think>"]:
            self._section = "reasoning"

    def push(self, token: int, delta: Delta) -> None:
        match self._section, self._tags.get(token):
            case "text", "<think>" if not self._has_begun:
                self._enter("reasoning", delta)
            case "text", "<tool_call>":
                self._enter("call", delta)
            case "reasoning", "</think>":
                self._enter("text", delta)
            case "call", "</tool_call>":
                self._end_call("</tool_call>", delta)
            case _:
                super().push(token, delta)

    def finish(self, delta: Delta) -> None:
        if self._section == "call":
            self._end_call("", delta)
        self._flush(delta)

    def _enter(self, section: Literal["text", "reasoning", "call"], delta: Delta) -> None:
        self._flush(delta)
        self._section, self._follows_tag = section, section != "call"

    def _end_call(self, closing_tag: str, delta: Delta) -> None:
        self._enter("text", delta)
        written, self._held = self._held, ""
        try:
            call = json.loads(written)
        except (ValueError, RecursionError):
            call = None
        if isinstance(call, dict) and isinstance(call.get("name"), str):
            arguments = call.get("arguments", {})
            as_text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            delta.tool_calls.append(ToolCall(call["name"], as_text))
        else:
            delta.text += f"<tool_call>{written}{closing_tag}"

    def _write(self, text: str, delta: Delta) -> None:
        # The line breaks after a tag are layout.
        text = text.lstrip("\n") if self._follows_tag else text
        self._follows_tag &= not text
        self._has_begun |= bool(text.strip())
        super()._write(text, delta)


class ReplyFormat:
    """The markers that one tokenizer has."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, added = tokenizer, tokenizer.added_tokens
        markers = {i: found[1] for i, text in added.items() if (found := _HARMONY_MARKER.match(text))}
        self._harmony = markers if {"channel", "message"} <= set(markers.values()) else {}
        self._tags = {i: text for i, text in added.items() if text in _THINK_TAGS + _TOOL_TAGS}
        # Not every generation_config.json lists both, and the model would go on to invent the tool's result.
        self.stop_token_ids = frozenset(i for i, name in self._harmony.items() if name in ("call", "return"))
        self.is_harmony = bool(self._harmony)
        self.has_tool_calls = self.is_harmony or set(_TOOL_TAGS) <= set(self._tags.values())

    def parser(self, prompt: Sequence[int], *, is_chat: bool, has_tools: bool) -> ReplyParser:
        if self._harmony:
            return HarmonyParser(self._tokenizer, self._harmony, prompt)
        # Unlike GPT-OSS's markers, tags are readable text, so the continuation of a plain prompt keeps them.
        tags = {i: tag for i, tag in self._tags.items() if has_tools or tag in _THINK_TAGS}
        if is_chat and tags:
            return TagParser(self._tokenizer, tags, prompt)
        return ReplyParser(self._tokenizer, () if is_chat else prompt)
