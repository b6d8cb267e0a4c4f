"""`LLM.generate` and `LLM.stream`: batches, stops, sampling, streaming and chat."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import tokenizers
import torch

from engine import LLM, EngineError
from engine.runtime.chat_template import render_chat
from engine.runtime.tokenizer import Tokenizer
from tests.engine.references import CHECKPOINTS, copy_checkpoint, expected

NAME = "llama_bf16"
# A random model soon repeats itself when it is greedy.
VARIED = {"temperature": 3.0, "seed": 1, "max_new_tokens": 12, "stop_token_ids": []}


@pytest.fixture
def llm(device):
    return LLM(CHECKPOINTS / NAME, device, "float32")


def prompts_of(*lengths):
    ids = expected(NAME)["input_ids"].flatten().tolist()
    return [ids[7 * row : 7 * row + length] for row, length in enumerate(lengths)]


def test_greedy_takes_the_largest_logit_each_time(llm):
    (prompt,) = prompts_of(9)
    completion = llm.generate(prompt, max_new_tokens=8)
    assert completion.finish_reason == "length"
    assert llm.logits([prompt + completion.token_ids])[0, 8:-1].argmax(-1).tolist() == completion.token_ids


def test_a_batch_of_unequal_prompts_equals_each_alone(llm):
    prompts = prompts_of(17, 1, 40)
    alone = [llm.generate(prompt, max_new_tokens=6) for prompt in prompts]
    assert llm.generate(prompts, max_new_tokens=6) == alone
    # The same cache and graph again, now holding the last request's keys.
    assert llm.generate(prompts[::-1], max_new_tokens=6) == alone[::-1]


def test_a_short_prompt_after_a_longer_one(llm):
    """On a GPU both are padded to one length, and share a graph."""
    prompts = prompts_of(50, 3)
    assert [llm.generate(prompt, max_new_tokens=6) for prompt in prompts] == llm.generate(
        prompts, max_new_tokens=6
    )


def test_a_stop_token_ends_only_its_own_sequence(llm):
    first, second = llm.generate(prompts_of(5, 8), **VARIED)
    stop = next(token for token in first.token_ids[2:] if token not in second.token_ids)
    stopped, running = llm.generate(prompts_of(5, 8), **VARIED | {"stop_token_ids": [stop]})
    assert (stopped.token_ids, stopped.finish_reason) == (
        first.token_ids[: first.token_ids.index(stop)],
        "stop",
    )
    assert running == second


def test_the_generation_config_names_the_default_stop_tokens(tmp_path):
    first = LLM(CHECKPOINTS / NAME, "cpu").generate("Hello", max_new_tokens=1).token_ids
    folder = copy_checkpoint(NAME, tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [257, *first]}))
    completion = LLM(folder, "cpu").generate("Hello")
    assert (completion.text, completion.finish_reason) == ("", "stop")


def test_a_seed_repeats_a_sample_and_leaves_the_global_generator_alone(llm):
    state = torch.get_rng_state()
    sample = llm.generate("Hello", **VARIED)
    assert llm.generate("Hello", **VARIED) == sample
    assert llm.generate("Hello", **VARIED | {"seed": 2}) != sample
    assert llm.generate("Hello", **VARIED | {"seed": None}) != llm.generate(
        "Hello", **VARIED | {"seed": None}
    )
    assert torch.equal(torch.get_rng_state(), state)


def test_streams_equal_generate_however_they_are_interleaved(llm):
    texts = [llm.generate(prompt, **VARIED).text for prompt in ("Hello", "Goodbye")]
    first, second = llm.stream("Hello", **VARIED), llm.stream("Goodbye", **VARIED)
    beginning = next(first)
    assert torch.is_grad_enabled()
    assert "".join(second) == texts[1]
    assert beginning != texts[0] and beginning + "".join(first) == texts[0]


def test_threads_may_share_a_model(llm):
    prompts = prompts_of(3, 9, 5, 7)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda prompt: llm.generate(prompt, **VARIED), prompts))
    assert together == [llm.generate(prompt, **VARIED) for prompt in prompts]


def test_the_callers_modes_change_nothing(llm, device):
    with torch.inference_mode(), torch.autocast(device):
        inside = llm.generate("Hello", **VARIED)
    assert llm.generate("Hello", **VARIED) == inside


def test_a_stream_never_splits_a_character():
    tokenizer = Tokenizer(CHECKPOINTS / NAME)
    assert list(tokenizer.decode_stream(tokenizer.encode("é€😀a", add_special_tokens=False))) == [
        "é",
        "€",
        "😀",
        "a",
    ]


def test_a_stream_that_ends_inside_a_character_equals_the_whole_text():
    tokenizer = Tokenizer(CHECKPOINTS / NAME)
    ids = tokenizer.encode("a😀", add_special_tokens=False)[:-1]
    assert "".join(tokenizer.decode_stream(ids)) == tokenizer.decode(ids) == "a\ufffd"


def test_a_stream_survives_an_invalid_byte_that_changes_earlier_text(tmp_path):
    """SentencePiece's byte fallback turns a whole run of bytes into U+FFFD if one of them is invalid."""
    library = tokenizers.Tokenizer(tokenizers.models.BPE({"<0x0A>": 0, "<0xE2>": 1, "a": 2, "b": 3}, []))
    library.decoder = tokenizers.decoders.ByteFallback()
    library.save(str(tmp_path / "tokenizer.json"))
    assert "".join(Tokenizer(tmp_path).decode_stream([2, 0, 1, 2, 3])) == "a\n\ufffdab"


TEMPLATE = """{{ bos_token }}{% for m in messages %}
[{{ m.role }}]{{ m.content }}{% endfor %}
{% if add_generation_prompt %}[assistant]{% endif %}"""


@pytest.mark.parametrize("place", ["file", "config", "named"])
def test_chat_template(place, tmp_path):
    folder, config = copy_checkpoint(NAME, tmp_path / "chat"), {"bos_token": {"content": "<s>"}}
    if place == "file":
        (folder / "chat_template.jinja").write_text(TEMPLATE, encoding="utf-8-sig", newline="\r\n")
    else:
        config["chat_template"] = (
            TEMPLATE if place == "config" else [{"name": "default", "template": TEMPLATE}]
        )
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    messages, tokenizer = [{"role": "user", "content": "{{ 1 + 1 }}"}], Tokenizer(folder)

    ids = tokenizer.encode_chat(messages)
    assert ids == [256, *tokenizer.encode("[user]{{ 1 + 1 }}[assistant]", add_special_tokens=False)]
    llm = LLM(folder, "cpu")
    assert llm.generate(messages, **VARIED) == llm.generate(ids, **VARIED)
    assert llm.generate([messages], **VARIED) == [llm.generate(ids, **VARIED)]


def test_a_template_gets_what_transformers_gives_it(tmp_path):
    (tmp_path / "chat_template.jinja").write_text(
        "{% if tools is not none or documents is not none %}[tools]{% endif %}"
        "{% for m in messages %} {%- generation -%} {{ m.content }} {%- endgeneration %}{% endfor %}"
    )
    assert render_chat(tmp_path, [{"role": "assistant", "content": "generation"}]) == "generation"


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


@pytest.mark.parametrize(
    ("prompt", "request_", "complaint"),
    [
        ([1, 288], {}, "token 288 is outside"),
        ([-1], {}, "token -1 is outside"),
        ([1.5], {}, "whole numbers"),
        ([[1], []], {}, "a prompt is empty"),
        (None, {}, "not NoneType"),
        ("\udcff", {}, "not valid Unicode"),
        ([1] * 4000, {"max_new_tokens": 97}, "4096 positions"),
        ("a", {"max_new_tokens": 0}, "max_new_tokens"),
        ("a", {"max_tokens": 3}, "unknown option 'max_tokens'"),
        ("a", {"temperature": float("nan")}, "temperature"),
        ("a", {"temperature": "1"}, "temperature"),
        ("a", {"top_p": "1"}, "top_p"),
        ("a", {"top_k": 0}, "top_k"),
        ("a", {"top_p": 1.5}, "top_p"),
        ("a", {"seed": -1}, "seed"),
        ("a", {"stop_token_ids": ["</s>"]}, "stop_token_ids"),
        ([{"role": "user", "content": "a"}], {}, "no chat template"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isascii() else "",
)
def test_a_bad_request_is_refused(prompt, request_, complaint):
    with pytest.raises(EngineError, match=complaint):
        LLM(CHECKPOINTS / NAME, "cpu").generate(prompt, **request_)


def test_numpys_numbers_are_numbers():
    llm, request = (
        LLM(CHECKPOINTS / NAME, "cpu"),
        {"max_new_tokens": 3, "top_k": 9, "seed": 5, "temperature": 2},
    )
    theirs = {name: numpy.int64(value) for name, value in request.items()}
    theirs["stop_token_ids"], request["stop_token_ids"] = torch.tensor([7, 8]), [7, 8]
    assert llm.generate("Hello", **theirs) == llm.generate("Hello", **request)


@pytest.mark.parametrize("ids", [[1, 2], [[1], [2, 3]], []], ids=str)
def test_logits_takes_only_a_rectangle(ids):
    with pytest.raises(EngineError, match=r"\[batch, length\]"):
        LLM(CHECKPOINTS / NAME, "cpu").logits(ids)
