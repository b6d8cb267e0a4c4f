"""Continuous batching, the paged cache and prefix reuse: a request's tokens never depend on the others."""

import itertools
import os
import random
from contextlib import nullcontext
from functools import cache

import pytest
import torch

from engine import LLM, EngineError
from engine.runtime.generation_loop import GenerationLoop
from engine.runtime.limits import Limits
from engine.runtime.paged_cache import PagedCache
from engine.runtime.request import Request
from engine.runtime.sampler import Sampler
from engine.runtime.sampling_params import SamplingParams
from engine.runtime.tensor_parallel import TensorParallel
from tests.engine.references import CHECKPOINTS, decoder_of

# The second has layers with a sliding window.
LLAMA, GPT_OSS = "llama_bf16", "gpt_oss_mxfp4"
# The smallest that the attention kernels take.
PAGE = 16
OPTIONS = [
    {},
    {"temperature": 3},
    {"temperature": 2, "top_p": 0.9, "logprobs": 2},
    {"temperature": 2, "top_k": 20, "min_p": 0.05, "frequency_penalty": 0.5},
    {"repetition_penalty": 1.5},
]


@cache
def model(name, device):
    return LLM(CHECKPOINTS / name, device, "float32")


def loop_with(name, device, pages, **limits):
    """Return a loop whose cache holds so many pages, all of them NaN."""
    decoder = decoder_of(model(name, device))
    gb = (pages + 0.5) * PagedCache(decoder, 1, 1, PAGE).page_bytes / 1e9
    loop = GenerationLoop(decoder, TensorParallel(), Limits(kv_cache_gb=gb, page_size=PAGE, **limits))
    loop._runner.cache.grow(pages)
    for layer in loop._runner.cache.layers:
        layer.keys.fill_(torch.nan)
        layer.values.fill_(torch.nan)
    return loop


def request_for(prompt, count=4, stops=(), **options):
    return Request(prompt, SamplingParams.parse(options), count, stops)


def tokens(length, seed=0):
    return random.Random(seed).choices(range(256), k=length)


def finish(loop, *requests):
    loop.add(*requests)
    loop.run_until(lambda: not loop.has_work)
    return requests[0]


def output_alone(name, device, request):
    """Return what the request gets with no scheduler: one pass gives the logits after each of its tokens."""
    prompt, sampler, output = request.ids[: request.prompt_length], Sampler(torch.device(device)), []
    twin = Request(prompt, request.params, 0, ())
    for logits in model(name, device).logits([request.ids])[0, len(prompt) - 1 :]:
        output.append(int(sampler(logits[None], [twin]).tokens))
    return output


def check(name, device, request):
    *output, following = output_alone(name, device, request)
    assert request.output == output
    assert not set(output) & set(request.stop_token_ids)
    assert len(request.logprobs) == (0 if request.params.logprobs is None else len(output))
    if request.finish_reason == "stop":
        assert following in request.stop_token_ids
    elif request.finish_reason != "abort":
        assert (request.finish_reason, len(request.ids)) == ("length", request.max_length)


@pytest.mark.parametrize("name", [LLAMA, GPT_OSS])
def test_each_request_gets_the_tokens_that_it_gets_alone_and_no_page_leaks(name, device):
    reasons, preemptions, cached = set(), 0, 0
    for seed in range(int(os.environ.get("TEST_SEEDS", 4))):
        draw = random.Random(seed)
        limits = {"sequences": draw.choice([3, 8]), "step_tokens": draw.choice([5, 24, 200])}
        loop, requests = loop_with(name, device, draw.choice([9, 14]), **limits), []
        while len(requests) < 14 or loop.has_work:
            if len(requests) < 14 and draw.random() < 0.4:
                # A common beginning, or an earlier conversation that goes on.
                start = draw.choice([tokens(48, 1), tokens(48, 2), *(each.ids for each in requests[-1:])])
                prompt = start[: draw.choice([0, 16, 33, 48])] + tokens(draw.choice([0, 1, 9]), draw.random())
                stops, options = draw.sample(range(256), draw.choice([0, 20])), draw.choice(OPTIONS)
                requests.append(request_for(prompt or [7], draw.randint(1, 40), stops, seed=seed, **options))
                loop.add(requests[-1])
            if requests and draw.random() < 0.05:
                loop.abort(draw.choice(requests[-4:]))
            loop.step()
        for request in requests:
            check(name, device, request)
        assert (loop.stats.used_pages, loop.stats.running, loop.stats.waiting) == (0, 0, 0)
        reasons |= {request.finish_reason for request in requests}
        preemptions, cached = preemptions + loop.stats.preemptions, cached + loop.stats.cached_tokens
    assert reasons == {"stop", "length", "abort"} and preemptions and cached, "the seeds try too little"


@pytest.mark.parametrize("name", [LLAMA, GPT_OSS])
def test_a_prefix_is_computed_once_for_later_and_simultaneous_requests(name, device):
    loop, prefix = loop_with(name, device, 40), tokens(3 * PAGE + 5)
    first, twin, later = (request_for(prefix + ending) for ending in ([1], [1], [2, 3]))
    # The same tokens after another beginning have other keys.
    other, whole_pages = request_for([0, *prefix[1:]]), request_for(prefix[: 3 * PAGE])
    finish(loop, first, twin)
    finish(loop, later, other, whole_pages)
    requests = (first, twin, later, other, whole_pages)
    assert [each.cached_tokens // PAGE for each in requests] == [0, 3, 3, 0, 2]
    for request in requests:
        check(name, device, request)


def test_the_prefix_cache_can_be_turned_off():
    loop = loop_with(LLAMA, "cpu", 20, prefix_cache=False)
    assert [finish(loop, request_for(tokens(40))).cached_tokens for _ in range(2)] == [0, 0]


def test_a_sliding_window_keeps_only_its_own_pages(device):
    """The full layers need 20 pages, which leaves 3 for the windows, even for the prompt."""
    loop = loop_with(GPT_OSS, device, 23)
    check(GPT_OSS, device, finish(loop, request_for(tokens(18 * PAGE), 2 * PAGE, temperature=3, seed=0)))


def test_a_late_arrival_joins_the_running_batch():
    loop, long, short = loop_with(LLAMA, "cpu", 20), request_for([1], 50), request_for([2], 3)
    loop.add(long)
    loop.run_until(lambda: len(long.output) == 5)
    loop.add(short)
    loop.run_until(lambda: short.finish_reason is not None)
    assert len(long.output) == 9


def test_the_cache_grows_under_running_requests(device, monkeypatch):
    monkeypatch.setattr("engine.runtime.paged_cache._FIRST_BYTES", 0)
    loop = GenerationLoop(decoder_of(model(GPT_OSS, device)), TensorParallel(), Limits(page_size=PAGE))
    requests = [request_for(tokens(3, seed), 40, temperature=3, seed=0) for seed in range(3)]
    finish(loop, *requests)
    assert loop.stats.preemptions == 0 and 12 <= loop.stats.pages <= 32
    for request in requests:
        check(GPT_OSS, device, request)


def fail_to_allocate(monkeypatch, failure, calls):
    """Make these calls for a slot of the cache fail, counted from 1."""
    new_slot, counter = PagedCache._new_slot, itertools.count(1)

    def allocate(cache, pages):
        if next(counter) in calls:
            raise failure
        return new_slot(cache, pages)

    monkeypatch.setattr(PagedCache, "_new_slot", allocate)


def loop_with_a_small_cache(device, monkeypatch):
    monkeypatch.setattr("engine.runtime.paged_cache._FIRST_BYTES", 0)
    loop = GenerationLoop(decoder_of(model(LLAMA, device)), TensorParallel(), Limits(page_size=PAGE))
    loop._runner.cache.grow(4)
    return loop


def test_requests_go_on_in_the_old_cache_if_memory_runs_out_while_it_grows(device, monkeypatch):
    loop = loop_with_a_small_cache(device, monkeypatch)
    fail_to_allocate(monkeypatch, torch.OutOfMemoryError(), calls=[2])
    requests = [request_for(tokens(3, seed), 40, temperature=3, seed=0) for seed in range(2)]
    finish(loop, *requests)
    assert loop.stats.preemptions and {len(layer.keys) - 1 for layer in loop._runner.cache.layers} == {4}
    for request in [*requests, finish(loop, request_for(tokens(6 * PAGE)))]:
        check(LLAMA, device, request)


def test_a_cache_that_cannot_be_allocated_tries_smaller_sizes(monkeypatch):
    monkeypatch.setattr("engine.runtime.paged_cache._FIRST_BYTES", 2**60)
    monkeypatch.setattr(PagedCache, "_affordable_pages", lambda self: self.page_limit)
    loop = GenerationLoop(decoder_of(model(LLAMA, "cpu")), TensorParallel(), Limits(page_size=PAGE))
    empty = torch.empty
    # For 100 pages or more, the real allocator is asked for more than any machine has.
    monkeypatch.setattr(
        torch, "empty", lambda shape, **options: empty(shape if shape[1] < 100 else 2**58, **options)
    )
    loop._runner.cache.grow(1)
    monkeypatch.undo()
    assert 0 < loop._runner.cache.pages < 100
    check(LLAMA, "cpu", finish(loop, request_for(tokens(2 * PAGE))))


@pytest.mark.parametrize(
    ("failure", "calls"), [(torch.OutOfMemoryError(), [2, 3]), (RuntimeError(), [2])], ids=["twice", "other"]
)
def test_a_cache_that_is_left_half_grown_serves_later_requests(failure, calls, monkeypatch):
    loop = loop_with_a_small_cache("cpu", monkeypatch)
    fail_to_allocate(monkeypatch, failure, calls)
    assert finish(loop, request_for(tokens(6 * PAGE))).finish_reason == "error"
    for length in (PAGE, 9 * PAGE):
        check(LLAMA, "cpu", finish(loop, request_for(tokens(length))))


@pytest.mark.parametrize(("length", "count"), [(5 * PAGE, 1), (3 * PAGE, 2 * PAGE)])
def test_a_request_too_long_for_the_cache_fails_alone(length, count):
    loop, other = loop_with(LLAMA, "cpu", 4), request_for([1, 2], 30)
    too_long = finish(loop, request_for(tokens(length), count), other)
    assert too_long.finish_reason == "error" and "do not fit in the KV cache" in str(too_long.error)
    check(LLAMA, "cpu", other)
    assert loop.stats.used_pages == 0


@pytest.mark.parametrize("failure", [RuntimeError("broken"), KeyboardInterrupt()], ids=repr)
def test_a_step_that_fails_leaves_no_half_written_prefix(failure, monkeypatch):
    def fail(*args):
        raise failure

    loop, request = loop_with(LLAMA, "cpu", 20), request_for(tokens(40))
    with monkeypatch.context() as patch:
        patch.setattr(loop._runner, "forward", fail)
        with nullcontext() if isinstance(failure, Exception) else pytest.raises(KeyboardInterrupt):
            finish(loop, request)
    assert request.finish_reason == "error" and not loop.has_work
    check(LLAMA, "cpu", finish(loop, request_for(tokens(40))))


def test_a_warmed_up_loop_gives_the_same(device):
    loop = loop_with(GPT_OSS, device, 20, sequences=4, step_tokens=80)
    loop.warm_up()
    check(GPT_OSS, device, finish(loop, request_for(tokens(90), 9, temperature=3, seed=0)))


@pytest.mark.parametrize("options", [{}, {"temperature": 1}], ids=str)
def test_an_overflow_is_an_error_that_names_its_cause(device, options):
    llm = LLM(CHECKPOINTS / "nemotron_bf16", device, "float16")
    decoder_of(llm).blocks[0].mlp.up.weight.mul_(1000)
    with pytest.raises(EngineError, match=r"NaN or infinite.*overflowed float16.*bfloat16"):
        llm.generate([1, 2, 3], **options)


def test_an_overflow_does_not_spoil_its_prefix_for_others(device):
    llm, prefix = LLM(CHECKPOINTS / LLAMA, device, "float32"), [token % 100 for token in tokens(70)]
    decoder_of(llm).embedding[200] = torch.nan
    with pytest.raises(EngineError, match="NaN"):
        llm.generate([*prefix, 200], max_new_tokens=1)
    assert llm.generate(prefix, max_new_tokens=1) == model(LLAMA, device).generate(prefix, max_new_tokens=1)


def test_memory_that_is_freed_later_is_used(monkeypatch):
    loop = GenerationLoop(decoder_of(model(LLAMA, "cpu")), TensorParallel(), Limits(page_size=PAGE))
    with monkeypatch.context() as patch:
        patch.setattr(PagedCache, "_affordable_pages", lambda self: 1)
        assert finish(loop, request_for(tokens(2 * PAGE))).finish_reason == "error"
    check(LLAMA, "cpu", finish(loop, request_for(tokens(2 * PAGE))))
