"""A reply's answer, reasoning, tool calls and stop strings."""

import random

import pytest

from engine import LLM, EngineError, ToolCall
from engine.cli import main
from tests.engine.scripted_models import HARMONY, TAGS, say, with_markers

CHAT = [{"role": "user", "content": "2+2?"}]
TOOLS = [{"type": "function", "function": {"name": "add"}}]
ANALYSIS = "<|channel|>analysis<|message|>Éasy.<|end|><|start|>assistant"
ANSWER = ANALYSIS + "<|channel|>final<|message|>4.<|return|>"
ADD = ToolCall("add", '{"a": 2}')


@pytest.fixture(scope="module")
def harmony_folder(tmp_path_factory):
    return with_markers(HARMONY, tmp_path_factory.mktemp("harmony") / "model")


@pytest.fixture(scope="module")
def harmony(harmony_folder):
    return LLM(harmony_folder, "cpu")


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    return LLM(with_markers(TAGS, tmp_path_factory.mktemp("tags") / "model"), "cpu")


def read(llm, prompt, written, tokens_at_once=1, **options):
    """Hand `written` to a reply as the scheduler would. The deltas must add up to the completion."""
    (reply,) = llm.prompts.replies(prompt, llm.prompts.params(options), 1000)
    request, deltas = reply.request, []
    for count, token in enumerate(llm.prompts.tokenizer.encode(written)):
        if token in request.stop_token_ids:
            request.finish_reason = "stop"
            break
        request.ids.append(token)
        if count % tokens_at_once == 0:
            deltas.append(reply.read())
    request.finish_reason = request.finish_reason or "length"
    deltas.append(reply.read())
    whole = reply.completion()
    assert "".join(delta.text for delta in deltas) == whole.text
    assert "".join(delta.reasoning for delta in deltas) == whole.reasoning
    assert [call for delta in deltas for call in delta.tool_calls] == whole.tool_calls
    return whole.text, whole.reasoning, whole.tool_calls, whole.finish_reason


HARMONY_REPLIES = {
    "answer": (CHAT, ANSWER + "more", ("4.", "Éasy.", [], "stop")),
    "cut-off analysis": (CHAT, "<|channel|>analysis<|message|>Hm", ("", "Hm", [], "length")),
    "cut-off role": (CHAT, ANALYSIS, ("", "Éasy.", [], "length")),
    "cut-off channel": (CHAT, "<|channel|>anal", ("", "", [], "length")),
    "cut-off recipient": (CHAT, " to=functions.a", ("", "", [], "length")),
    "recipient after the channel": (
        CHAT,
        ANALYSIS + '<|channel|>commentary to=functions.add<|constrain|>json<|message|>{"a": 2}<|call|>more',
        ("", "Éasy.", [ADD], "tool_calls"),
    ),
    "recipient before the channel": (
        CHAT,
        ' to=functions.add<|channel|>commentary json<|message|>{"a": 2}<|call|>',
        ("", "", [ADD], "tool_calls"),
    ),
    "preamble and built-in tool": (
        CHAT,
        ANALYSIS + "<|channel|>commentary<|message|>Wait.<|end|>"
        "<|start|>assistant<|channel|>analysis to=python<|message|>2+2<|call|>",
        ("", "Éasy.\nWait.", [ToolCall("python", "2+2")], "tool_calls"),
    ),
    "cut-off call": (
        CHAT,
        '<|channel|>commentary to=functions.add <|message|>{"a',
        ("", "", [ToolCall("add", '{"a')], "length"),
    ),
    "no header": (CHAT, "Four.<|return|>", ("Four.", "", [], "stop")),
    "plain prompt": ("2+2", " is final", (" is final", "", [], "length")),
    "plain prompt, then channels": ("2+2", ANSWER, ("4.", "Éasy.", [], "stop")),
    "prompt inside a message": (
        "<|start|>assistant<|channel|>analysis<|message|>So",
        " easy<|end|><|start|>assistant<|channel|>final<|message|>4",
        ("4", " easy", [], "length"),
    ),
}


@pytest.mark.parametrize(("prompt", "written", "want"), HARMONY_REPLIES.values(), ids=HARMONY_REPLIES)
def test_harmony_channels(harmony, prompt, written, want):
    assert read(harmony, prompt, written) == read(harmony, prompt, written, 1000) == want


CALL = '<tool_call>\n{"name": "add", "arguments": {"a": 2}}\n</tool_call>'
TAGGED_REPLIES = {
    "thinking": (CHAT, {}, "<think>\nHm</think>\n\n4 <think></s>", ("4 <think>", "Hm", [], "stop")),
    "opened by the template": (CHAT, {"enable_thinking": True}, "Hm</think>4", ("4", "Hm", [], "length")),
    "two calls": (CHAT, {"tools": TOOLS}, f"So{CALL}\n{CALL}</s>", ("So", "", [ADD, ADD], "tool_calls")),
    "broken call": (CHAT, {"tools": TOOLS}, "<tool_call>\n{</s>", ("<tool_call>\n{", "", [], "stop")),
    "no tools": (CHAT, {}, CALL, (CALL, "", [], "length")),
    "plain prompt": ("a", {}, "<think>Hm</think>", ("<think>Hm</think>", "", [], "length")),
}


@pytest.mark.parametrize(
    ("prompt", "options", "written", "want"), TAGGED_REPLIES.values(), ids=TAGGED_REPLIES
)
def test_think_and_tool_call_tags(tagged, prompt, options, written, want):
    assert read(tagged, prompt, written, **options) == want


def test_a_stop_string_in_the_reasoning_does_not_end_the_reply(harmony):
    assert read(harmony, CHAT, ANSWER, stop=".") == ("4", "Éasy.", [], "stop")


def test_the_text_ends_before_the_first_stop_string_to_be_completed(tagged):
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices("abé", k=12))
        stops = ["".join(rng.choices("abé", k=rng.randint(1, 5))) for _ in range(2)]
        seen = next((text[:end] for end in range(13) if any(stop in text[:end] for stop in stops)), None)
        want = (text, "length")
        if seen:
            want = (seen[: min(seen.find(stop) for stop in stops if stop in seen)], "stop")
        got = read(tagged, "a", text, rng.randint(1, 4), stop=stops)
        assert (got[0], got[3]) == want


def test_text_that_came_before_an_error_is_read_first(tagged):
    (reply,) = tagged.prompts.replies("a", tagged.prompts.params({}), 9)
    reply.request.ids += tagged.prompts.tokenizer.encode("b")
    reply.request.error, reply.request.finish_reason = EngineError("NaN"), "error"
    assert reply.read().text == "b"
    with pytest.raises(EngineError, match="NaN"):
        reply.read()


def test_generate_stream_and_the_command_split_the_channels(harmony, harmony_folder, monkeypatch, capsys):
    tokenizer = harmony.prompts.tokenizer
    prompts = say(monkeypatch, tokenizer.encode(ANSWER))
    completion = harmony.generate(CHAT, reasoning_effort="high", tools=TOOLS)
    assert (completion.text, completion.reasoning) == ("4.", "Éasy.")
    assert tokenizer.decode(prompts[0]).startswith('high[{"type": "function"')
    assert list(harmony.stream(CHAT)) == ["4", "."]
    assert "".join(delta.reasoning for delta in harmony.stream_deltas(CHAT)) == "Éasy."

    command = ["run", "--engine_dir", str(harmony_folder), "--device", "cpu", "--chat", "--input_text", "?"]
    assert main([*command, "--reasoning_effort", "low", "--tools", '[{"a": 1}]']) == 0
    assert tokenizer.decode(prompts[-1]).startswith('low[{"a": 1}]')
    assert capsys.readouterr().out.endswith('Reasoning [Text 0]: "Éasy."\nOutput [Text 0]: "4."\n')
    assert main([*command, "--streaming"]) == 0
    assert capsys.readouterr() == ("4.\n", "Éasy.\n")
