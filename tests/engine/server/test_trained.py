"""`stagebot-engine serve` on a small trained Llama from the hub, through OpenAI's client."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.engine.server.serving import client_of

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GREEDY = {"model": MODEL, "temperature": 0, "max_tokens": 12}


@pytest.fixture(scope="module")
def client():
    options = ["--port", "0", "--device", "cpu", "--dtype", "float32"]
    with subprocess.Popen(
        [sys.executable, "-m", "engine.cli", "serve", MODEL, *options],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"ENGINE_API_KEY": "secret", "OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            ready = re.fullmatch(
                rf"Serving {MODEL} at (http://127\.0\.0\.1:\d+)/v1\n", server.stdout.readline()
            )
            yield client_of(ready[1], "secret")
        finally:
            server.terminate()
        assert server.wait(60) == 128 + signal.SIGTERM


def question(country):
    return [{"role": "user", "content": f"What is the capital of {country}?"}]


def test_llama_answers_streaming_callers_at_once(client):
    def answer(country):
        chunks = client.chat.completions.create(messages=question(country), stream=True, **GREEDY)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome"}
    with ThreadPoolExecutor(3) as pool:
        for text, capital in zip(pool.map(answer, capitals), capitals.values(), strict=True):
            assert capital in text


def test_llama_chat_has_usage_logprobs_and_a_cached_prefix(client):
    from transformers import AutoTokenizer

    # Only whole pages are reused, so the prompt must fill one.
    messages = [{"role": "system", "content": "Answer in one short sentence. " * 10}, *question("France")]
    first, again = (client.chat.completions.create(messages=messages, logprobs=True, **GREEDY) for _ in "12")
    prompt = AutoTokenizer.from_pretrained(MODEL).apply_chat_template(messages, add_generation_prompt=True)
    assert first.usage.prompt_tokens == len(prompt["input_ids"])
    assert again.usage.prompt_tokens_details.cached_tokens > 0
    (choice,) = again.choices
    assert "".join(token.token for token in choice.logprobs.content) == choice.message.content
    assert (choice.message.content, choice.finish_reason) == (first.choices[0].message.content, "stop")


def test_llama_completion_ends_at_a_stop_string(client):
    chunks = client.completions.create(prompt="1, 2, 3, 4,", stop=", 7", stream=True, **GREEDY)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " 5, 6"


def test_the_client_raises_its_own_errors(client):
    import openai

    with pytest.raises(openai.BadRequestError) as refusal:
        client.completions.create(prompt="a " * 9000, **GREEDY)
    assert refusal.value.code == "context_length_exceeded"
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
