"""A small trained Llama from the hub, against transformers."""

from pydoc_data.topics import topics

import pytest
import torch
from torch.nn import functional

from engine import LLM
from engine.cli import main

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def llm():
    return LLM(MODEL, "cpu", "float32")


@pytest.fixture(scope="module")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "fp8"
    options = ["--output_dir", str(folder), "--quant_algo", "FP8_PER_CHANNEL_PER_TOKEN"]
    assert main(["convert", "--model_dir", MODEL, *options]) == 0
    return folder


def test_llama_greedy_output_equals_that_of_transformers(llm, tokenizer):
    from transformers import AutoModelForCausalLM

    reference = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    prompts = ["Once upon a time, in a village by the sea,", "def fibonacci(n):", QUESTION]
    for prompt, completion in zip(prompts, llm.generate(prompts, max_new_tokens=32), strict=True):
        text = (
            prompt
            if isinstance(prompt, str)
            else tokenizer.apply_chat_template(prompt, add_generation_prompt=True, tokenize=False)
        )
        inputs = tokenizer(text, return_tensors="pt")
        want = reference.generate(**inputs, max_new_tokens=32, do_sample=False)[
            0, inputs.input_ids.shape[1] :
        ]
        stop = [tokenizer.eos_token_id] if completion.finish_reason == "stop" else []
        assert completion.token_ids + stop == want.tolist()
        assert completion.text == tokenizer.decode(want, skip_special_tokens=True)


def test_llama_perplexity_rises_by_under_3_percent_in_rowwise_fp8(llm, tokenizer, quantized, record_property):
    # Python's own reference manual is English prose that every machine has.
    names = (
        "types",
        "execmodel",
        "specialnames",
        "objects",
        "exceptions",
        "import",
        "compound",
        "assignment",
    )
    ids = torch.tensor([tokenizer(topics[name][:6000]).input_ids[:256] for name in names])

    def perplexity(model):
        return (
            functional.cross_entropy(model.logits(ids)[:, :-1].flatten(0, 1), ids[:, 1:].flatten())
            .exp()
            .item()
        )

    plain, fp8 = perplexity(llm), perplexity(LLM(quantized, "cpu", "float32"))
    record_property("perplexities", (plain, fp8))
    assert fp8 != plain
    assert fp8 < 1.03 * plain < 50


def test_llama_answers_a_question_in_bfloat16_and_in_fp8(quantized):
    assert "Paris" in LLM(MODEL).generate(QUESTION, max_new_tokens=16).text
    assert "Paris" in "".join(LLM(quantized).stream(QUESTION, max_new_tokens=16))
