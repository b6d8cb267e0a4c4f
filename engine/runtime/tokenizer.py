"""Text to tokens and back, with a model's chat template."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import tokenizers
from jinja2.sandbox import ImmutableSandboxedEnvironment

from engine.checkpoints.fields import Fields, read_text
from engine.errors import EngineError

Messages = Sequence[Mapping[str, Any]]


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        self._folder, path = folder, folder / "tokenizer.json"
        if not path.is_file():
            raise EngineError(
                f"{path}: missing; name a folder that has it as the tokenizer, or pass token ids"
            )
        text = read_text(path)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(text)
        except Exception as error:  # The library raises nothing narrower.
            raise EngineError(f"{path}: not a tokenizer: {error}") from None
        # Settings left in the file from training would cut or pad a prompt without a word.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise EngineError(f"the prompt is not valid Unicode at character {error.start}") from None
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens)))

    def pieces(self, tokens: Iterable[int]) -> Iterator[str]:
        """Yield text as `tokens` arrive, holding back a character until all of its bytes are there."""
        seen: list[int] = []
        # Some tokenizers write a token differently at the start, so each is decoded after the last piece.
        context = shown = 0

        def fresh() -> str:
            return self.decode(seen[context:])[len(self.decode(seen[context:shown])) :]

        for token in tokens:
            seen.append(token)
            piece = fresh()
            if piece and not piece.endswith("\ufffd"):
                context, shown = shown, len(seen)
                yield piece
        if piece := fresh():
            yield piece

    def encode_chat(self, messages: Messages) -> list[int]:
        """Return the tokens of a conversation, up to where the assistant's answer begins."""
        if not messages or not all(isinstance(m, Mapping) and "role" in m for m in messages):
            raise EngineError(
                'a conversation is a list of messages like {"role": "user", "content": "Hello"}'
            )
        config = Fields.read_if_present(self._folder / "tokenizer_config.json")
        special = {
            key: value.get("content") if isinstance(value, dict) else value
            for key, value in config.values.items()
            if key.endswith("_token") and value is not None
        }
        # The template is a program that came with the checkpoint, so it runs in a sandbox.
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = lambda value, **options: json.dumps(
            value, **{"ensure_ascii": False} | options
        )
        sandbox.globals.update(
            raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form)
        )
        source = self._template(config)
        try:
            text = sandbox.from_string(source).render(
                messages=messages, add_generation_prompt=True, **special
            )
        except (jinja2.TemplateError, TypeError, OverflowError, RecursionError) as error:
            raise EngineError(f"{self._folder}: the chat template failed: {error}") from None
        return self.encode(text, add_special_tokens=False)

    def _template(self, config: Fields) -> str:
        if (self._folder / "chat_template.jinja").is_file():
            return read_text(self._folder / "chat_template.jinja")
        named = config.values.get("chat_template")
        if isinstance(named, list):
            for entry in named:
                if isinstance(entry, dict) and entry.get("name") == "default":
                    return str(entry.get("template"))
        if named is None:
            raise EngineError(f"{self._folder}: the tokenizer has no chat template")
        return config.text("chat_template")


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
