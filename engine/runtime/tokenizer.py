"""Text to tokens and back."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tokenizers
from tokenizers.decoders import DecodeStream

from engine.config.fields import read_text
from engine.errors import EngineError
from engine.runtime.chat_template import Messages, render_chat

TOKENIZER_FILE = "tokenizer.json"


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        self._folder, path = folder, folder / TOKENIZER_FILE
        if not path.is_file():
            raise EngineError(
                f"{path}: missing; name a folder that has it as the tokenizer, or pass token ids"
            )
        text = read_text(path)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(text)
        except Exception as error:  # tokenizers raises plain Exception.
            raise EngineError(f"{path}: not a tokenizer: {error}") from None
        # The file may keep training settings that would silently truncate or pad a prompt.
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

    def decode_stream(self, tokens: Iterable[int]) -> Iterator[str]:
        """Yield text as `tokens` arrive, holding back a character until all of its bytes are there."""
        stream, seen, length = DecodeStream(skip_special_tokens=True), [], 0
        for token in tokens:
            seen.append(token)
            try:
                piece = stream.step(self._tokenizer, token)
            except Exception:  # An invalid byte changed earlier text. The rest is yielded at the end.
                continue
            if piece:
                length += len(piece)
                yield piece
        # DecodeStream has no flush, and keeps a last character that was never completed.
        if rest := self.decode(seen)[length:]:
            yield rest

    def encode_chat(self, messages: Messages) -> list[int]:
        """Return the tokens of a conversation, up to where the assistant's answer begins."""
        return self.encode(render_chat(self._folder, messages), add_special_tokens=False)
