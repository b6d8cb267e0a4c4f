"""Prompts against transformers' tokenizer, and text as it streams."""

import json

import pytest
import tokenizers
from transformers import AutoTokenizer

from engine import EngineError
from engine.runtime.tokenizer import Tokenizer
from tests.engine.references import CHECKPOINTS, copy_checkpoint

NAME = "llama_bf16"
CHAT = [{"role": "user", "content": "<|turn|>{{ 1 + 1 }}"}]
TOOLS = [{"type": "function", "function": {"name": "añadir"}}]
TEMPLATE = """{{ bos_token }}{% for m in messages %}
[{{ m.role }}]{% generation %}{{ m.content }}{% endgeneration %}{{ eos_token }}{% endfor %}
{% if tools is not none %}{{ tools | tojson }}{% endif %}
{% if add_generation_prompt %}[assistant]{% endif %}"""
SPECIAL = {"bos_token": "<s>", "eos_token": "</s>"}
CONFIG = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": TEMPLATE}
NAMED = [{"name": "default", "template": TEMPLATE}, {"name": "tool_use", "template": "{{ tools[0].type }}"}]


def folder_with(files, folder, **how):
    copy_checkpoint(NAME, folder, without=["*.safetensors"])
    for name, value in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(value if isinstance(value, str) else json.dumps(value, indent=1), **how)
    return folder


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config.json": CONFIG, "special_tokens_map.json": SPECIAL},
        {"tokenizer_config.json": CONFIG | {"added_tokens_decoder": {"288": {"content": "<|turn|>"}}}},
        {"tokenizer_config.json": CONFIG, "added_tokens.json": {"<|turn|>": 288}},
        {"tokenizer_config.json": CONFIG | SPECIAL | {"chat_template": NAMED}},
        {"chat_template.jinja": TEMPLATE, "additional_chat_templates/tool_use.jinja": "{{ tools | length }}"},
    ],
    ids=["special_tokens_map", "added_tokens_decoder", "added_tokens", "named", "files"],
)
def test_prompts_are_transformers_tokens_however_the_files_were_saved(files, tmp_path):
    theirs = AutoTokenizer.from_pretrained(folder_with(files, tmp_path / "clean"))
    ours = Tokenizer(folder_with(files, tmp_path / "windows", encoding="utf-8-sig", newline="\r\n"))
    assert ours.encode("<|turn|>é</s>") == theirs("<|turn|>é</s>").input_ids
    for variables in ({}, {"tools": TOOLS}):
        want = theirs.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False, **variables)
        assert ours.encode_chat(CHAT, **variables) == want


def test_a_prompt_is_never_truncated(tmp_path):
    library = tokenizers.Tokenizer.from_file(str(CHECKPOINTS / NAME / "tokenizer.json"))
    library.enable_truncation(4)
    files = {"tokenizer.json": library.to_str(), "tokenizer_config.json": CONFIG | {"model_max_length": 4}}
    assert len(Tokenizer(folder_with(files, tmp_path / "model")).encode("a" * 9)) == 9


def test_a_folders_own_code_is_not_run(tmp_path):
    config = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    files = {"tokenizer_config.json": config, "own.py": f"open({str(tmp_path / 'ran')!r}, 'w')"}
    with pytest.raises(EngineError, match="auto_map names the folder's own code"):
        Tokenizer(folder_with(files, tmp_path / "model"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"tokenizer_config.json": "{\n,"}, "model/tokenizer_config.json:2: not JSON"),
        ({"tokenizer.json": "{}"}, "model/tokenizer.json: transformers cannot load it"),
    ],
    ids=["syntax", "content"],
)
def test_a_damaged_file_is_named(files, complaint, tmp_path):
    with pytest.raises(EngineError, match=complaint):
        Tokenizer(folder_with(files, tmp_path / "model"))


def test_a_variable_that_the_template_would_drop_is_refused(tmp_path):
    tokenizer = Tokenizer(folder_with({"chat_template.jinja": "{{ messages }}"}, tmp_path / "model"))
    with pytest.raises(EngineError, match="makes no use of tools"):
        tokenizer.encode_chat(CHAT, tools=TOOLS)


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{% if", "template failed"),
        ("{{ messages[0].content.index('</think>') }}", "substring not found"),
    ],
)
def test_a_template_that_fails_or_leaves_its_sandbox(template, complaint, tmp_path):
    folder = copy_checkpoint(NAME, tmp_path / "chat")
    (folder / "chat_template.jinja").write_text(template)
    with pytest.raises(EngineError, match=complaint):
        Tokenizer(folder).encode_chat([{"role": "user", "content": "Hello"}])


def pieces(tokenizer, ids, after=()):
    detokenizer = tokenizer.detokenizer(after)
    return [piece for piece in (*map(detokenizer.push, ids), detokenizer.flush()) if piece]


def test_a_stream_never_splits_a_character_and_loses_none():
    tokenizer = Tokenizer(CHECKPOINTS / NAME)
    ids = tokenizer.encode("é€ a😀")
    assert pieces(tokenizer, ids) == list("é€ a😀")
    assert "".join(pieces(tokenizer, ids[:-1])) == tokenizer.decode(ids[:-1]) == "é€ a\ufffd"
    assert b"".join(map(tokenizer.token_bytes, ids)) == "é€ a😀".encode()


def test_a_stream_does_not_hold_back_a_long_run_of_invalid_bytes():
    tokenizer = Tokenizer(CHECKPOINTS / NAME)
    assert pieces(tokenizer, tokenizer.encode("é")[1:] * 70) == ["\ufffd" * 64, "\ufffd" * 6]


@pytest.fixture
def sentencepiece(tmp_path):
    library = tokenizers.Tokenizer(tokenizers.models.BPE({"<0x0A>": 0, "<0xE2>": 1, "▁a": 2, "▁b": 3}, []))
    steps = tokenizers.decoders
    library.decoder = steps.Sequence(
        [steps.Replace("▁", " "), steps.ByteFallback(), steps.Fuse(), steps.Strip(" ", 1)]
    )
    library.save(str(tmp_path / "tokenizer.json"))
    return Tokenizer(tmp_path)


def test_a_stream_survives_an_invalid_byte_that_changes_earlier_text(sentencepiece):
    """Byte fallback turns a whole run of bytes into U+FFFD if one of them is invalid."""
    assert pieces(sentencepiece, [2, 0, 1, 2, 3]) == ["a", "\n", "\ufffd a", " b"]


def test_a_continuation_keeps_the_space_before_its_first_word(sentencepiece):
    assert pieces(sentencepiece, [3, 2], after=[2]) == [" b", " a"]
    assert list(map(sentencepiece.token_bytes, [3, 1])) == [b" b", b"\xe2"]
