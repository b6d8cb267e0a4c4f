"""Text to tokens and back. transformers' own tokenizer does the work, so a prompt has the same tokens."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers.decoders import DecodeStream

from engine.checkpoints.companion_files import COMPANION_FILES
from engine.checkpoints.hub import resolve_folder
from engine.config.fields import Fields, read_text
from engine.errors import EngineError

TOKENIZER_FILE = "tokenizer.json"

Messages = Sequence[Mapping[str, Any]]

# With these, transformers could choose a tokenizer from another library, which cannot decode a stream.
_OTHER_FORMATS = ("tokenizer.model", "tekken.json")
# What a decoder gives for the bytes of an incomplete character.
_REPLACEMENT = "\ufffd"
# Each step decodes all held tokens again, so a run of special tokens or invalid bytes is cut at this length.
_MOST_HELD = 64
# A byte-level vocabulary spells a printable byte as itself, and numbers the others from U+0100.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + index): byte for index, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


class Tokenizer:
    """The tokenizer and chat template of a folder or a hub name. Threads may share one."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        folder = resolve_folder(source)
        if not (path := folder / TOKENIZER_FILE).is_file():
            raise EngineError(
                f"{path}: missing; name a folder that has it as the tokenizer, or pass token ids"
            )
        self._native = _load(folder, str(source))
        self._backend = self._native.backend_tokenizer
        # Each call would otherwise turn these off, which fails while another thread is encoding.
        self._backend.no_truncation()
        self._backend.no_padding()
        self.added_tokens = {int(i): str(t.content) for i, t in self._native.added_tokens_decoder.items()}

    def encode(self, text: str) -> list[int]:
        _check_unicode(text)
        return list(self._native(text, verbose=False).input_ids)

    def encode_chat(self, messages: Messages, **variables: Any) -> list[int]:
        """Return the tokens of a conversation, up to where the assistant's answer begins.

        The server passes the errors on to its clients, so they name no path.
        """
        if not messages or not all(isinstance(m, Mapping) and "role" in m for m in messages):
            raise EngineError(
                'a conversation is a list of messages like {"role": "user", "content": "Hello"}'
            )
        for message in messages:
            _check_unicode(str(message.get("content")))
        if not self._native.chat_template:
            raise EngineError("the tokenizer has no chat template")
        try:
            template = self._native.get_chat_template(tools=variables.get("tools"))
            ids = self._native.apply_chat_template(
                [dict(message) for message in messages],
                add_generation_prompt=True,
                return_dict=False,
                tokenizer_kwargs={"verbose": False},
                **variables,
            )
        except Exception as error:  # A template is a program, and may raise anything.
            raise EngineError(f"the chat template failed: {error}") from None
        for name in variables:
            if not re.search(rf"\b{name}\b", template):
                raise EngineError(f"the chat template makes no use of {name}")
        return list(ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._backend.decode(list(tokens)))

    def token_bytes(self, token: int) -> bytes:
        """Return what one token adds to a text, which may be part of a character."""
        # Decode it twice, since SentencePiece drops the space at the start of a text.
        once, twice = (self._backend.decode([token] * n, skip_special_tokens=False) for n in (1, 2))
        if _REPLACEMENT in once:
            spelling = self._backend.id_to_token(token)
            if byte := re.fullmatch(r"<0x([0-9A-F]{2})>", spelling):
                return bytes.fromhex(byte[1])
            if set(spelling) <= _BYTE_OF.keys():
                return bytes(_BYTE_OF[character] for character in spelling)
        return str(twice[len(once) :]).encode()

    def detokenizer(self, after: Sequence[int] = ()) -> "Detokenizer":
        """Start a text. If it continues the tokens `after`, its first word keeps its space."""
        context = list(after[-1:])
        return Detokenizer(self._backend, [] if _REPLACEMENT in self.decode(context) else context)


class Detokenizer:
    """Gives text as tokens arrive, holding back a character until all of its bytes are there."""

    def __init__(self, backend: Any, context: list[int]) -> None:
        self._backend, self._stream = backend, DecodeStream(context, skip_special_tokens=True)
        self._held: list[int] = []

    def push(self, token: int) -> str:
        self._held.append(token)
        try:
            text = self._stream.step(self._backend, token)
        except Exception:  # An invalid byte changed earlier text. tokenizers raises plain Exception.
            self._stream = DecodeStream([token], skip_special_tokens=True)
            return self.flush()
        if text:
            self._held.clear()
        elif len(self._held) % _MOST_HELD == 0 and not self._backend.decode(self._held).strip(_REPLACEMENT):
            self._stream = DecodeStream(skip_special_tokens=True)
            return self.flush()
        return text or ""

    def flush(self) -> str:
        """Return the text of the tokens that were held back."""
        held, self._held = self._held, []
        return str(self._backend.decode(held))


def _load(folder: Path, name: str) -> Any:
    # Importing this takes seconds.
    from transformers import CONFIG_MAPPING, AutoConfig, AutoTokenizer, PreTrainedConfig

    # These choose the tokenizer's class. The other keys could only make loading fail.
    written = Fields.read_if_present(folder / "config.json")
    keys = {key: written.get(key, str, "") or None for key in ("tokenizer_class", "model_name")}
    model_type = written.get("model_type", str, "")
    config = AutoConfig.for_model(model_type) if model_type in CONFIG_MAPPING else PreTrainedConfig()
    config.update(keys | {"name_or_path": name})

    patterns = [pattern for pattern in ("config.json", *COMPANION_FILES) if pattern not in _OTHER_FORMATS]
    files = [path for pattern in patterns for path in folder.glob(pattern)]
    # transformers reads a copy, which has no byte order marks to make it fail, and no code to run.
    with tempfile.TemporaryDirectory() as copy:
        for path in files:
            target = copy / path.relative_to(folder)
            target.parent.mkdir(exist_ok=True)
            target.write_text(read_text(path), "utf-8")
        try:
            native = AutoTokenizer.from_pretrained(
                copy, config=config, trust_remote_code=False, local_files_only=True
            )
        except Exception as error:  # Its readers have no common exception class.
            # Its errors name no file, so look for one that is not JSON.
            for path in files:
                if path.suffix == ".json":
                    Fields.read(path)
            if "trust_remote_code" in str(error):
                cause = "auto_map names the folder's own code, which the engine does not run"
                raise EngineError(f"{folder / 'tokenizer_config.json'}: {cause}") from None
            cause = " ".join(repr(error).replace(copy, str(folder)).split())
            raise EngineError(f"{folder / TOKENIZER_FILE}: transformers cannot load it: {cause}") from None
    if not hasattr(native, "backend_tokenizer"):
        raise EngineError(f"{folder}: its {type(native).__name__} does not read {TOKENIZER_FILE}")
    return native


def _check_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise EngineError(f"the prompt is not valid Unicode at character {error.start}") from None
