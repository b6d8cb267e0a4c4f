"""Renders a model's chat template, with the variables and filters that transformers provides."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from engine.config.fields import Fields, read_text
from engine.errors import EngineError

Messages = Sequence[Mapping[str, Any]]

# `{% generation %}` only marks the assistant's text for training, so it is rewritten to `{% with %}`.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*(?:end)?)generation(?=\s*[-+]?%\})")


def render_chat(folder: Path, messages: Messages) -> str:
    """Return the text of a conversation, up to where the assistant's answer begins."""
    if not messages or not all(isinstance(m, Mapping) and "role" in m for m in messages):
        raise EngineError('a conversation is a list of messages like {"role": "user", "content": "Hello"}')
    config = Fields.read_if_present(folder / "tokenizer_config.json")
    special = {
        key: value.get("content") if isinstance(value, dict) else value
        for key, value in config.values.items()
        if key.endswith("_token") and value is not None
    }
    source = _GENERATION_TAG.sub(r"\1with", _template(folder, config))
    # Templates test `tools is not none`, which is true for an undefined variable.
    names = {"messages": messages, "tools": None, "documents": None, "add_generation_prompt": True}
    try:
        return _sandbox().from_string(source).render(special | names)
    except Exception as error:  # A template is a program, and may raise anything.
        raise EngineError(f"{folder}: the chat template failed: {error}") from None


def _template(folder: Path, config: Fields) -> str:
    if (folder / "chat_template.jinja").is_file():
        return read_text(folder / "chat_template.jinja")
    if "chat_template" not in config:
        raise EngineError(f"{folder}: the tokenizer has no chat template")
    if isinstance(named := config.values["chat_template"], list):
        for entry in named:
            if isinstance(entry, dict) and entry.get("name") == "default":
                return str(entry.get("template"))
    return config.get("chat_template", str)


def _sandbox() -> jinja2.Environment:
    """Return a sandbox: the template comes with the checkpoint, so it is not trusted."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
    sandbox.globals.update(raise_exception=_raise, strftime_now=lambda form: datetime.now().strftime(form))
    return sandbox


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
