"""Text to tokens and back."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tokenizers

from engine.checkpoints.fields import read_text
from engine.errors import EngineError
from engine.runtime.chat import Messages, render_chat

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
        return self.encode(render_chat(self._folder, messages), add_special_tokens=False)
