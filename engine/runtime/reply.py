"""Follows one request's tokens as text, and ends it at a stop string."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from engine.runtime.reply_parsers import Delta, ReplyParser, ToolCall
from engine.runtime.request import Request, TokenLogprobs

ReplyEnd = Literal["stop", "length", "tool_calls"]


@dataclass(frozen=True)
class Completion:
    """One prompt's output, without the stop token. `text` is the answer alone, or empty with no tokenizer."""

    text: str
    token_ids: list[int]
    finish_reason: ReplyEnd
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    # One for each of `token_ids`, if the request asked for them.
    logprobs: list[TokenLogprobs] | None = None


class Reply:
    """Read by one thread, while any may run the steps. The reader aborts the request once it has finished."""

    def __init__(self, request: Request, parser: ReplyParser | None) -> None:
        self.request, self._parser = request, parser
        self.finish_reason: ReplyEnd | None = None
        # The tokens that were read, up to the one that completed a stop string.
        self.token_ids: list[int] = []
        self._stops = StopStrings(request.params.stop) if request.params.stop else None
        # All that was read.
        self.whole = Delta()

    def read(self) -> Delta:
        """Return what is new. Raise the request's error, once all that came before it has been read."""
        request, delta = self.request, Delta()
        if self.finish_reason is not None:
            return delta
        # The scheduler sets this last, so read it first.
        reason = request.finish_reason
        tokens = request.ids[request.prompt_length + len(self.token_ids) :]
        if self._take(tokens, delta):
            reason = "stop"
        elif reason == "error":
            if request.error and not tokens:
                raise request.error
            reason = None
        elif reason and self._finish(delta):
            reason = "stop"
        self.whole.text += delta.text
        self.whole.reasoning += delta.reasoning
        self.whole.tool_calls += delta.tool_calls
        if reason == "stop":
            self.finish_reason = "tool_calls" if self.whole.tool_calls else "stop"
        elif reason:
            self.finish_reason = "length"
        return delta

    @property
    def has_news(self) -> bool:
        """Whether `read` would find a token, the end or an error."""
        request = self.request
        has_tokens = len(request.ids) > request.prompt_length + len(self.token_ids)
        return self.finish_reason is None and (has_tokens or request.finish_reason is not None)

    def completion(self) -> Completion:
        """Return the whole reply, once the request has ended or a stop string was read."""
        while self.has_news:
            self.read()
        assert self.finish_reason is not None
        whole, asked = self.whole, self.request.params.logprobs is not None
        logprobs = self.request.logprobs[: len(self.token_ids)] if asked else None
        return Completion(
            whole.text, self.token_ids, self.finish_reason, whole.reasoning, whole.tool_calls, logprobs
        )

    def _take(self, tokens: list[int], delta: Delta) -> bool:
        """Add the tokens' text to `delta`. Return whether it reached a stop string."""
        if self._parser is None:
            self.token_ids += tokens
            return False
        for token in tokens:
            self.token_ids.append(token)
            start = len(delta.text)
            self._parser.push(token, delta)
            if self._stops and self._stops.cut(delta, start):
                return True
        return False

    def _finish(self, delta: Delta) -> bool:
        """Add the text that was held back to `delta`. Return whether it reached a stop string."""
        start = len(delta.text)
        if self._parser:
            self._parser.finish(delta)
        return self._stops is not None and self._stops.cut(delta, start, is_last=True)


class StopStrings:
    """Holds back text that may be the start of a stop string, so that no part of one is ever shown."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops, self._held = stops, ""

    def cut(self, delta: Delta, start: int, is_last: bool = False) -> bool:
        """Trim what `delta.text` has gained since `start`. Return whether it reached a stop string."""
        text = self._held + delta.text[start:]
        found = [index for stop in self._stops if (index := text.find(stop)) >= 0]
        end = min(found) if found else len(text) if is_last else self._first_possible_start(text)
        delta.text, self._held = delta.text[:start] + text[:end], text[end:]
        return bool(found)

    def _first_possible_start(self, text: str) -> int:
        return next(i for i in range(len(text) + 1) if any(stop.startswith(text[i:]) for stop in self._stops))
