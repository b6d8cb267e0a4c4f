"""`LLM.generate` and `LLM.stream`: batches, stops, sampling, streaming and chat."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import torch

from engine import LLM, EngineError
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


def with_generation_config(tmp_path, **values):
    folder = copy_checkpoint(NAME, tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": 257, **values}))
    return folder


def test_the_generation_configs_repetition_penalty_is_the_default_as_in_transformers(tmp_path):
    from transformers import AutoModelForCausalLM

    folder, (prompt,) = with_generation_config(tmp_path, repetition_penalty=3.0, num_beams=1), prompts_of(40)
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    want = reference.generate(torch.tensor([prompt]), max_new_tokens=24)[0, 40:].tolist()
    llm, plain = LLM(folder, "cpu", "float32"), LLM(folder, "cpu", "float32", ignore_generation_config=True)
    assert llm.generate(prompt, max_new_tokens=24).token_ids == want
    without = plain.generate(prompt, max_new_tokens=24)
    assert llm.generate(prompt, max_new_tokens=24, repetition_penalty=1) == without
    assert without.token_ids != want


def test_the_generation_configs_stop_strings_are_the_default(tmp_path):
    text = LLM(CHECKPOINTS / NAME, "cpu").generate("Hello", **VARIED).text
    llm = LLM(with_generation_config(tmp_path, stop_strings=text[3:5]), "cpu")
    assert llm.generate("Hello", **VARIED).text == text.partition(text[3:5])[0]
    assert llm.generate("Hello", **VARIED, stop=[]).text == text


@pytest.mark.parametrize(
    ("key", "value"),
    [("no_repeat_ngram_size", 2), ("suppress_tokens", [5]), ("num_beams", 4), ("forced_eos_token_id", 0)],
)
def test_a_generation_config_that_the_engine_cannot_follow_is_refused_by_its_key(key, value, tmp_path):
    folder = with_generation_config(tmp_path, **{key: value})
    with pytest.raises(EngineError, match=f"generation_config.json: {key} is not supported"):
        LLM(folder, "cpu")
    assert LLM(folder, "cpu", ignore_generation_config=True).generate("a", **VARIED).token_ids


def test_a_long_prompt_gets_the_room_that_is_left(tmp_path):
    folder = copy_checkpoint(NAME, tmp_path / "model", config=lambda c: c.update(max_position_embeddings=64))
    llm = LLM(folder, "cpu")
    assert len(llm.generate([1] * 60, stop_token_ids=[]).token_ids) == 4
    with pytest.raises(EngineError, match="64 positions"):
        llm.generate([1] * 64)


def test_a_stop_string_ends_only_its_own_sequence_and_frees_its_pages(llm):
    options = VARIED | {"max_new_tokens": 40, "logprobs": 0}
    first, second = llm.generate(["Hello", "Goodbye"], **options | {"seed": 3})
    stop = next(first.text[i : i + 2] for i in range(3, 20) if first.text[i : i + 2] not in second.text)
    running, stopped = llm.generate(["Goodbye", "Hello"], **options | {"seed": 3}, stop=stop)
    assert (stopped.text, stopped.finish_reason) == (first.text.partition(stop)[0], "stop")
    assert len(stopped.logprobs) == len(stopped.token_ids) < 30
    assert running.token_ids == second.token_ids
    assert "".join(llm.stream("Hello", **options | {"seed": 3, "logprobs": None}, stop=stop)) == stopped.text
    llm.loop.run_until(lambda: not llm.loop.has_work)
    assert llm.loop.stats.used_pages == 0


def test_n_samples_differ_and_a_seed_repeats_them(llm):
    samples = llm.generate("Hello", n=3, **VARIED)
    assert len({tuple(sample.token_ids) for sample in samples}) == 3
    assert samples[0] == llm.generate("Hello", **VARIED)
    assert llm.generate(["Hi", "Hello"], n=3, **VARIED)[1] == samples


def test_logprobs_are_the_models_own(llm):
    (prompt,) = prompts_of(9)
    completion = llm.generate(prompt, logprobs=2, **VARIED)
    want = llm.logits([prompt + completion.token_ids])[0, 8:-1].log_softmax(-1).cpu()
    own = want[range(12), completion.token_ids].tolist()
    assert [each.logprob for each in completion.logprobs] == pytest.approx(own, abs=1e-3)
    assert [each.top[0][0] for each in completion.logprobs] == want.argmax(-1).tolist()


def test_token_ids_need_no_tokenizer(tmp_path):
    llm = LLM(copy_checkpoint(NAME, tmp_path / "model", without=["tokenizer*"]), "cpu")
    assert llm.generate([1, 2], **VARIED).text == ""
    with pytest.raises(EngineError, match="stop strings need a tokenizer"):
        llm.generate([1, 2], stop="a")
    with pytest.raises(EngineError, match=r"tokenizer\.json: missing"):
        llm.stream([1, 2])


def test_a_conversation_is_its_templates_tokens(tmp_path):
    folder = copy_checkpoint(NAME, tmp_path / "chat")
    (folder / "chat_template.jinja").write_text(
        "{{ bos_token }}{{ reasoning_effort }}{{ messages[0].content }}"
    )
    llm, messages = LLM(folder, "cpu"), [{"role": "user", "content": "Hi"}]
    assert llm.generate([messages], **VARIED) == [llm.generate("<s>Hi", **VARIED)]
    assert llm.generate(messages, **VARIED, reasoning_effort="Low") == llm.generate("<s>lowHi", **VARIED)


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
        ("a", {"stop": ""}, "stop"),
        ("a", {"stop": ["a"] * 17}, "stop"),
        ("a", {"n": 0}, "n is 0"),
        ("a", {"reasoning_effort": "low"}, "the prompt must be messages"),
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
