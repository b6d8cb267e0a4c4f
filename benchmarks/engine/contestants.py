"""What is timed: the engine, and the baselines that it is held against.

Each function builds one contestant and returns its pieces of work by name.
"""

import json
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from benchmarks.engine.timing import SHAPES

Works = dict[str, Callable[[], object]]

# Sequences, prompt tokens and new tokens. The prefill's one new token is its 4,096th.
REQUESTS = {"batch 1": (1, 128, 128), "batch 32": (32, 128, 128), "prefill": (1, 4095, 1)}
ATTENTION_TOKENS, HEADS, KV_HEADS, HEAD_SIZE = 8192, 64, 8, 64
WINDOWS = {"causal": 0, "window 128": 128}
# An attention kernel takes less time than a clock on the host can tell.
ATTENTION_CALLS = 50


def _prompts(sequences: int, length: int) -> Tensor:
    return torch.randint(200_000, (sequences, length), generator=torch.Generator().manual_seed(0))


def engine_model(model: str) -> Works:
    from engine import LLM

    llm = LLM(SHAPES / model, device="cuda", random_weights=True)

    def generate(prompts: list[list[int]], count: int) -> None:
        completions = llm.generate(prompts, max_new_tokens=count, stop_token_ids=[])
        assert all(len(completion.token_ids) == count for completion in completions)

    return {name: partial(generate, _prompts(b, n).tolist(), new) for name, (b, n, new) in REQUESTS.items()}


def transformers_model(model: str) -> Works:
    """bfloat16, both as it comes and compiled with a static cache. `generate` compiles only decode steps."""
    import transformers

    values = json.loads((SHAPES / model / "config.json").read_text())
    del values["quantization_config"]
    values["head_dim"] = values.pop("kv_channels", None) or values["head_dim"]
    config = transformers.AutoConfig.for_model(**values)
    with torch.device("cuda"):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    network.generation_config.eos_token_id = None
    # A baseline that quietly gave up compiling would flatter the engine.
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    # A sliding cache would be compiled anew for every step. In a plain one, the mask keeps the window.
    plain = transformers.LlamaConfig(num_hidden_layers=config.num_hidden_layers)
    settings = transformers.CompileConfig(dynamic=False)

    def generate(prompts: Tensor, count: int, cache: Any = None) -> None:
        options = {"attention_mask": torch.ones_like(prompts), "max_new_tokens": count, "do_sample": False}
        if cache is not None:
            cache.reset()
            options |= {"past_key_values": cache, "compile_config": settings}
        # For decode, `generate` switches to experts that copy their weights for each token. That suits one
        # sequence, and makes a batch several times slower than it need be.
        with mock.patch.object(network, "set_experts_implementation") if len(prompts) > 1 else nullcontext():
            assert network.generate(prompts, **options).shape[1] == prompts.shape[1] + count
        assert cache is None or torch._dynamo.utils.counters["stats"]["unique_graphs"]

    def compiled(name: str) -> Callable[[], None]:
        return partial(eager[name], transformers.StaticCache(config=plain, max_cache_len=256))

    eager = {name: partial(generate, _prompts(b, n).cuda(), new) for name, (b, n, new) in REQUESTS.items()}
    return {
        "batch 1, compiled": compiled("batch 1"),
        "batch 32, compiled": compiled("batch 32"),
        "batch 32, eager": eager["batch 32"],
        "prefill, eager": eager["prefill"],
    }


def attention() -> Works:
    """The engine's kernel and compiled `flex_attention`, on the same inputs, once they are seen to agree."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    from engine.kernels.prefill_attention import prefill_attention
    from engine.layers.cache import LayerCache
    from engine.layers.step import Span, Step
    from engine.runtime.devices import sm_of

    torch.manual_seed(0)
    normal = partial(torch.randn, device="cuda", dtype=torch.bfloat16)
    q, sinks = normal(ATTENTION_TOKENS, HEADS, HEAD_SIZE), normal(HEADS)
    k, v = normal(2, 1, KV_HEADS, ATTENTION_TOKENS, HEAD_SIZE)
    step, flex_q = Step.of_spans([Span(0, 0, len(q), 0)], q.device), q.transpose(0, 1)[None].contiguous()

    @torch.compile(dynamic=False)
    def flex(q: Tensor, k: Tensor, v: Tensor, mask: object) -> Tensor:
        out, total = flex_attention(q, k, v, block_mask=mask, enable_gqa=True, return_lse=True)
        return (out * torch.sigmoid(total - sinks[:, None])[..., None]).to(q.dtype)

    def repeat(call: Callable[[], Tensor]) -> None:
        for _ in range(ATTENTION_CALLS):
            call()

    def mask_of(window: int) -> object:
        def visible(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            return (key <= query) & (query - key < window) if window else key <= query

        return create_block_mask(visible, None, None, len(q), len(q))

    works: Works = {}
    for name, window in WINDOWS.items():
        ours = partial(
            prefill_attention, q, LayerCache(k, v), step, sm=sm_of(q.device), sinks=sinks, window=window
        )
        theirs = partial(flex, flex_q, k, v, mask_of(window))
        want = theirs()[0].transpose(0, 1).float()
        assert (ours() - want).norm() / want.norm() < 0.01
        works |= {f"engine {name}": partial(repeat, ours), f"flex {name}": partial(repeat, theirs)}
    return works
