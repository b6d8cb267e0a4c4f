"""Tiny models with GPT-OSS's or Qwen's markers, which say what a test tells them to."""

import json

import torch

from engine.runtime.sampler import Sampler
from tests.engine.references import copy_checkpoint

HARMONY = [f"<|{name}|>" for name in ("start", "channel", "constrain", "message", "end", "call", "return")]
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]

_HARMONY_TEMPLATE = (
    "{{ reasoning_effort }}{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m | tojson }}<|end|>{% endfor %}"
    "<|start|>assistant"
)
_TAG_TEMPLATE = "{{ tools or '' }}{{ messages[-1].content }}{% if enable_thinking %}<think>\n{% endif %}"


def with_markers(markers, folder):
    """Copy the tiny Llama, with `markers` in place of its unused tokens, and a chat template for them."""
    copy_checkpoint("llama_bf16", folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    for token, marker in zip(tokenizer["added_tokens"][2:], markers, strict=False):
        token.update(content=marker, special=markers is HARMONY)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text(_HARMONY_TEMPLATE if markers is HARMONY else _TAG_TEMPLATE)
    return folder


def say(monkeypatch, ids):
    """Make every request sample `ids`. Return the list that their prompts are added to."""
    sample, prompts = Sampler.__call__, []

    def scripted(self, logits, requests):
        logits = torch.zeros_like(logits)
        for row, request in enumerate(requests):
            position = request.length - request.prompt_length
            if position == 0:
                prompts.append(request.ids[: request.prompt_length])
            logits[row, ids[min(position, len(ids) - 1)]] = 100
        return sample(self, logits, requests)

    monkeypatch.setattr(Sampler, "__call__", scripted)
    return prompts
