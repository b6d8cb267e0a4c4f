"""The server over real connections, on tiny models. Only the tests that take `client_of` need `openai`."""

import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from engine import LLM
from engine.cli import main
from engine.runtime.model_runner import ModelRunner
from engine.server import app, driver
from tests.engine.references import CHECKPOINTS, copy_checkpoint
from tests.engine.scripted_models import HARMONY, TAGS, say, with_markers
from tests.engine.server.serving import client_of, serving, wait_until

COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "add"}}]
SAMPLED = {"temperature": 2, "seed": 1}
ENDLESS = {"prompt": "Hello", "max_tokens": 4000, "ignore_eos": True}


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    folder = copy_checkpoint("llama_bf16", tmp_path_factory.mktemp("plain") / "model")
    (folder / "chat_template.jinja").write_text("{{ tools or '' }}{{ messages[0].content }}!")
    return LLM(folder, "cpu", "float32")


@pytest.fixture(scope="module")
def url(llm):
    with serving(llm) as url:
        yield url


def send(url, path, body=None, **headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)
    headers = {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
    data = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, data, headers)
    return connection


def ask(url, path, body=None, **headers):
    """Return the status, and the JSON, the list of events or the text."""
    connection = send(url, path, body, **headers)
    with connection.getresponse() as response:
        kind, text = response.getheader("Content-Type"), response.read().decode()
    connection.close()
    if kind.startswith("text/event-stream"):
        *events, done = (event.removeprefix("data: ") for event in text.strip().split("\n\n"))
        assert done == "[DONE]"
        return response.status, list(map(json.loads, events))
    return response.status, json.loads(text) if kind == "application/json" else text


def metric(url, name, **labels):
    samples = (
        s for family in text_string_to_metric_families(ask(url, "/metrics")[1]) for s in family.samples
    )
    return sum(s.value for s in samples if s.name == f"stagebot_engine_{name}" and s.labels == labels)


def test_models_and_health(url):
    client = client_of(url)
    assert [model.id for model in client.models.list()] == [client.models.retrieve("tiny").id] == ["tiny"]
    assert ask(url, "/health") == (200, {"status": "ok"})


def test_completions_of_several_prompts_and_samples_equal_generate(url, llm):
    options = SAMPLED | {"n": 2, "logprobs": 2, "frequency_penalty": 1.5, "top_p": 0.9}
    want = [
        c for group in llm.generate(["Hello", "Hi"], max_new_tokens=16, min_p=0.1, **options) for c in group
    ]
    before = metric(url, "output_tokens_total")
    got = client_of(url).completions.create(
        model="tiny", prompt=["Hello", "Hi"], extra_body={"min_p": 0.1}, **options
    )
    assert [(c.index, c.text, c.finish_reason) for c in got.choices] == [
        (index, c.text, c.finish_reason) for index, c in enumerate(want)
    ]
    own = [each.logprob for each in want[3].logprobs]
    assert got.choices[3].logprobs.token_logprobs == pytest.approx(own, abs=1e-4)
    tokens = sum(len(c.token_ids) for c in want)
    assert (got.usage.prompt_tokens, got.usage.completion_tokens) == (7, tokens)
    assert metric(url, "output_tokens_total") - before == tokens


def test_a_streamed_chat_equals_the_whole_one_and_shows_no_stop_string(url, llm):
    text = llm.generate(HELLO, max_new_tokens=40, **SAMPLED).text
    stop, create = text[9:12], client_of(url).chat.completions.create
    request = SAMPLED | {
        "model": "tiny",
        "messages": HELLO,
        "stop": stop,
        "logprobs": True,
        "top_logprobs": 3,
    }
    whole = create(**request)
    *chunks, last = create(**request, stream=True, stream_options={"include_usage": True})
    choices = [chunk.choices[0] for chunk in chunks]
    streamed = "".join(choice.delta.content or "" for choice in choices)
    assert streamed == whole.choices[0].message.content == text.partition(stop)[0]
    assert [choice.delta.role for choice in choices] == ["assistant"] + [None] * (len(choices) - 1)
    assert [choice.finish_reason for choice in choices] == [None] * (len(choices) - 1) + ["stop"]
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    tokens = [token for choice in choices[1:] for token in choice.logprobs.content]
    spelled = b"".join(bytes(token.bytes) for token in tokens if not token.token.startswith("<unused"))
    assert spelled.decode(errors="replace").startswith(streamed + stop)
    assert [len(token.top_logprobs) for token in tokens] == [3] * last.usage.completion_tokens


def test_the_clients_stream_helper_rebuilds_every_choice(url):
    chat = client_of(url).chat.completions
    # The helper raises if a choice ends by its length.
    request = SAMPLED | {"model": "tiny", "messages": HELLO, "n": 3, "logprobs": True, "stop": list("abcdef")}
    with chat.stream(**request) as stream:
        streamed = stream.get_final_completion()
    for got, want in zip(streamed.choices, chat.create(**request).choices, strict=True):
        assert got.message.content == want.message.content
        assert [each.bytes for each in got.logprobs.content] == [each.bytes for each in want.logprobs.content]


def test_what_clients_send_by_habit_is_accepted(url, llm):
    habits = {"metadata": {"a": "b"}, "service_tier": "auto", "parallel_tool_calls": False, "top_k": -1}
    _, answer = ask(url, CHAT, habits | {"messages": HELLO, "max_tokens": 8, "top_p": 0})
    assert answer["choices"][0]["message"]["content"] == llm.generate(HELLO, max_new_tokens=8).text


def test_callers_at_once_get_what_each_gets_alone_with_no_tokenizer(device, tmp_path):
    llm = LLM(copy_checkpoint("llama_bf16", tmp_path / "bare", without=["tokenizer*"]), device, "float32")
    prompts = [list(range(start, 3 * start)) for start in range(1, 9)]
    want = [llm.generate(prompt, max_new_tokens=12, stop_token_ids=[]).token_ids for prompt in prompts]

    def call(prompt):
        body = {"prompt": prompt, "max_tokens": 12, "temperature": 0, "ignore_eos": True, "stream": True}
        return [
            token for event in ask(url, COMPLETIONS, body)[1] for token in event["choices"][0]["token_ids"]
        ]

    with serving(llm) as url, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, prompts)) == want
        for path, body in ((COMPLETIONS, {"prompt": "text"}), (CHAT, {"messages": HELLO})):
            status, answer = ask(url, path, body)
            assert status == 400 and "has no tokenizer" in str(answer) and str(tmp_path) not in str(answer)


@pytest.mark.parametrize(
    ("markers", "written"),
    [
        (
            HARMONY,
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
            '<|channel|>commentary to=functions.add <|constrain|>json<|message|>{"a": 2}<|call|>',
        ),
        (TAGS, '<think>Hm.</think>\n\n<tool_call>\n{"name": "add", "arguments": {"a": 2}}\n</tool_call></s>'),
    ],
    ids=["harmony", "tags"],
)
def test_reasoning_and_a_tool_call_reach_the_client_and_come_back(markers, written, tmp_path, monkeypatch):
    llm = LLM(with_markers(markers, tmp_path / "model"), "cpu")
    tokenizer = llm.prompts.tokenizer
    prompts = say(monkeypatch, tokenizer.encode(written))
    with serving(llm) as url:
        chat, request = client_of(url).chat.completions, {"model": "tiny", "messages": HELLO, "tools": TOOLS}
        with chat.stream(**request) as stream:
            streamed = stream.get_final_completion()
        for (choice,) in (streamed.choices, chat.create(**request).choices):
            (call,) = choice.message.tool_calls
            assert (call.function.name, call.function.arguments) == ("add", '{"a": 2}')
            assert (choice.message.reasoning, choice.finish_reason) == ("Hm.", "tool_calls")
            assert not choice.message.content
        result = {"role": "tool", "tool_call_id": call.id, "content": [{"type": "text", "text": "four"}]}
        chat.create(**request | {"messages": [*HELLO, choice.message, result]}, max_completion_tokens=1)
    prompt = tokenizer.decode(prompts[-1])
    assert "four" in prompt and "add" in prompt
    if markers is HARMONY:
        assert '"arguments": {"a": 2}' in prompt and '"thinking": "Hm."' in prompt


def test_gpt_oss_gets_every_instruction_and_a_tool_with_no_description(tmp_path, monkeypatch):
    folder = with_markers(HARMONY, tmp_path / "model")
    # Like GPT-OSS's template, it takes instructions only from the first message.
    template = "{{ messages[0].content + '|' + tools[0].function.description + messages[1].content }}"
    (folder / "chat_template.jinja").write_text(template)
    llm, prompts = LLM(folder, "cpu"), say(monkeypatch, [0])
    messages = [{"role": "system", "content": "A"}, *HELLO, {"role": "developer", "content": "B"}]
    with serving(llm) as url:
        assert ask(url, CHAT, {"messages": messages, "tools": TOOLS, "max_tokens": 1})[0] == 200
    assert llm.prompts.tokenizer.decode(prompts[0]) == "A\n\nB|Hello"


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
def test_a_client_that_leaves_frees_its_pages(stream, url, llm):
    aborted, tokens = (
        metric(url, "finished_sequences_total", reason="abort"),
        metric(url, "output_tokens_total"),
    )
    connection = send(url, COMPLETIONS, ENDLESS | {"stream": stream, "n": 2})
    wait_until(lambda: metric(url, "running_sequences") == 2 and metric(url, "used_cache_pages"))
    connection.close()
    wait_until(lambda: not llm.loop.has_work and not metric(url, "used_cache_pages"))
    assert metric(url, "finished_sequences_total", reason="abort") == aborted + 2
    assert metric(url, "output_tokens_total") - tokens < 4000


BAD_REQUESTS = [
    (COMPLETIONS, "{", 400, "not JSON"),
    (COMPLETIONS, "[" * 100_000, 400, "not JSON"),
    (COMPLETIONS, b'"\xff"', 400, "not JSON"),
    (COMPLETIONS, "[]", 400, "a JSON object"),
    (COMPLETIONS, {}, 400, "prompt is missing"),
    (COMPLETIONS, {"prompt": "a" * app.MAX_BODY_BYTES}, 413, "4 MiB"),
    (COMPLETIONS, {"prompt": "a" * 4096, "stream": True}, 400, "4096 positions"),
    (COMPLETIONS, {"prompt": "a", "max_tokens": 10**30}, 400, "4096 positions"),
    (COMPLETIONS, {"prompt": [288]}, 400, "outside the model's vocabulary"),
    (COMPLETIONS, {"prompt": []}, 400, "empty"),
    (COMPLETIONS, {"prompt": 7}, 400, "not int"),
    (COMPLETIONS, {"prompt": HELLO}, 400, "prompt must be text"),
    (COMPLETIONS, {"prompt": "\udcff"}, 400, "not valid Unicode"),
    (COMPLETIONS, {"prompt": ["a"] * 65, "n": 2}, 400, "over 128"),
    (COMPLETIONS, {"prompt": "a", "temperature": float("nan")}, 400, "temperature"),
    (COMPLETIONS, {"prompt": "a", "top_p": 2}, 400, "top_p"),
    (COMPLETIONS, {"prompt": "a", "stop": [1]}, 400, "stop"),
    (COMPLETIONS, {"prompt": "a", "stop": ["\udcff"], "\udcff": 1}, 400, ""),
    (COMPLETIONS, {"prompt": "a", "echo": True}, 400, "only false is supported"),
    (COMPLETIONS, {"prompt": "a", "logit_bias": {"1": 5}}, 400, "logit_bias"),
    (COMPLETIONS, {"prompt": "a", "guided_json": {}}, 400, "guided_json is not supported"),
    (COMPLETIONS, {"prompt": "a", "model": "other"}, 404, "this server has 'tiny'"),
    (CHAT, {"messages": []}, 400, "messages"),
    (CHAT, {"messages": [{"role": "user"}]}, 400, "has no content"),
    (CHAT, {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "text parts"),
    (CHAT, {"messages": HELLO, "response_format": {"type": "json_object"}}, 400, "response_format"),
    (CHAT, {"messages": HELLO, "tool_choice": "required"}, 400, "tool_choice"),
    (CHAT, {"messages": HELLO, "tools": TOOLS}, 400, "cannot read this model's tool calls"),
    (CHAT, {"messages": HELLO, "tools": TOOLS, "parallel_tool_calls": False}, 400, "parallel_tool_calls"),
    (CHAT, {"messages": HELLO, "reasoning_effort": "low"}, 400, "no use of reasoning_effort"),
    (CHAT, {"messages": HELLO, "top_logprobs": 2}, 400, "needs logprobs"),
    (CHAT, {"messages": HELLO, "chat_template_kwargs": {"chat_template": "a"}}, 400, "not supported"),
    (CHAT, None, 405, "GET"),
    ("/v1/embeddings", {}, 404, "/v1/embeddings"),
]


def test_bad_requests_get_openais_error_and_harm_no_other(url, llm):
    want = llm.generate("Hello", max_new_tokens=150, stop_token_ids=[], **SAMPLED).text
    neutral = {"echo": False, "logit_bias": {}, "suffix": None, "user": "a"}
    other = send(url, COMPLETIONS, ENDLESS | SAMPLED | neutral | {"max_tokens": 150})
    for path, body, status, complaint in BAD_REQUESTS:
        got, answer = ask(url, path, body)
        assert (got, answer["error"]["type"]) == (status, "invalid_request_error"), answer
        assert complaint in answer["error"]["message"]
        assert answer["error"].keys() == {"message", "type", "param", "code"}
    assert json.load(other.getresponse())["choices"][0]["text"] == want
    other.close()


def test_a_request_that_the_cache_cannot_hold_is_the_callers_error():
    with serving(LLM(CHECKPOINTS / "llama_bf16", "cpu", kv_cache_gb=0.0002)) as url:
        status, answer = ask(url, COMPLETIONS, {"prompt": [1] * 4000, "stream": True})
        assert (status, answer["error"]["code"]) == (400, "context_length_exceeded")
        assert ask(url, COMPLETIONS, {"prompt": [1]})[0] == 200


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
def test_a_chat_with_no_limit_ends_by_its_length_when_it_fills_the_cache(stream, llm):
    cache = llm.loop._runner.cache
    small = LLM(llm.prompts._source, "cpu", "float32", kv_cache_gb=1.5 * cache.page_bytes / 1e9)
    chat = {"messages": HELLO, "ignore_eos": True, "stream": stream, "return_token_ids": True}
    with serving(small) as url:
        status, answer = ask(url, CHAT, chat)
        choices = [event["choices"][0] for event in (answer if stream else [answer])]
        assert (status, choices[-1]["finish_reason"]) == (200, "length")
        # The last token needs no place in the cache.
        room = cache.page_size + 1 - len(small.prompts.tokenizer.encode_chat(HELLO))
        assert sum(len(choice.get("token_ids", ())) for choice in choices) == room
        for too_long in ({"max_tokens": room + 1}, {"messages": [{"role": "user", "content": "a" * 99}]}):
            assert "context_length_exceeded" in str(ask(url, CHAT, chat | too_long)[1])


@pytest.mark.parametrize(
    ("template", "complaint"),
    [("", "no chat template"), ("{{ raise_exception('Hm') }}", "failed: Hm"), ("a", "no use of reasoning")],
)
def test_a_chat_templates_error_does_not_show_the_models_path(template, complaint, url, llm, monkeypatch):
    monkeypatch.setattr(llm.prompts.tokenizer._native, "chat_template", template)
    status, answer = ask(url, CHAT, {"messages": HELLO, "reasoning_effort": "low"})
    assert status == 400 and complaint in answer["error"]["message"] and "/" not in answer["error"]["message"]


def test_a_full_queue_refuses_more(url, monkeypatch):
    monkeypatch.setattr(driver, "MAX_SEQUENCES", 2)
    assert ask(url, COMPLETIONS, {"prompt": "a", "n": 3, "stream": True})[0] == 429
    assert ask(url, COMPLETIONS, {"prompt": "a", "n": 2, "stream": True})[0] == 200


def test_failed_steps_end_their_requests_and_show_in_the_health(url, monkeypatch):
    connection = send(url, COMPLETIONS, ENDLESS | {"stream": True})
    response = connection.getresponse()
    with monkeypatch.context() as patch:
        patch.setattr(ModelRunner, "run", lambda *_: 1 / 0)
        assert b'"type":"server_error"' in response.read().split(b"\n\n")[-3]
        assert [ask(url, COMPLETIONS, ENDLESS | {"stream": stream})[0] for stream in (True, False)] == [
            500,
            500,
        ]
        assert ask(url, "/health")[0] == 503
    connection.close()
    assert ask(url, COMPLETIONS, {"prompt": "a"})[0] == ask(url, "/health")[0] == 200


def test_a_web_page_cannot_use_a_server_that_has_no_key(url):
    assert ask(url, "/v1/models", Host="pages.example")[0] == 403
    assert ask(url, "/v1/models", Host="localhost.example:80")[0] == 403
    assert ask(url, "/v1/models", Host="LocalHost:80")[0] == ask(url, "/health", Host="[::1]")[0] == 200
    assert ask(url, COMPLETIONS, {"prompt": "a"}, Content_Type="text/plain")[0] == 415


def test_with_a_key_only_the_health_is_open(llm):
    with serving(llm, "secret") as url:
        for path in ("/v1/models", "/metrics"):
            assert ask(url, path)[0] == ask(url, path, Authorization="Bearer wröng")[0] == 401
            assert ask(url, path, Authorization="Bearer secret", Host="models.example")[0] == 200
        assert ask(url, COMPLETIONS, {"prompt": "a"})[1]["error"]["code"] == "invalid_api_key"
        assert ask(url, "/health")[0] == 200


def test_the_command_checks_its_address_before_it_loads_the_model(monkeypatch, capsys):
    monkeypatch.setenv("ENGINE_API_KEY", " ")
    assert main(["serve", "absent", "--host", "0.0.0.0"]) == 2
    assert "set an API key in ENGINE_API_KEY" in capsys.readouterr().err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "absent", "--port", str(taken.getsockname()[1])]) == 2
    assert "cannot listen on 127.0.0.1" in capsys.readouterr().err
