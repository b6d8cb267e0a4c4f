"""What is timed: the engine and its baselines.

Each function sets one of them up, and returns its workloads by name.
"""

import json
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from benchmarks.engine.scale import Scale

Workloads = dict[str, Callable[[], object]]

HEADS, KV_HEADS, HEAD_SIZE = 64, 8, 64
WINDOWS = {"causal": 0, "window-128": 128}


def _prompts(model: str, scale: Scale, sequences: int, length: int) -> Tensor:
    vocabulary = config_of(model, scale)["vocab_size"]
    return torch.randint(vocabulary, (sequences, length), generator=torch.Generator().manual_seed(0))


def config_of(model: str, scale: Scale) -> dict[str, Any]:
    return json.loads((scale.shapes / model / "config.json").read_text())


def memory_copy(scale: Scale) -> Workloads:
    """Large copies on the device, which read and write `scale.copy_bytes` in total."""
    source = torch.randint(256, (scale.copy_bytes // 20,), dtype=torch.uint8, device=scale.device)
    target = torch.empty_like(source)
    return {"copy": lambda: [target.copy_(source) for _ in range(10)]}


def engine_model(model: str, scale: Scale) -> Workloads:
    from engine import LLM

    # Each call repeats its prompts, and must compute them again.
    llm = LLM(scale.shapes / model, device=scale.device, random_weights=True, prefix_cache=False)

    def generate(prompts: list[list[int]], count: int) -> None:
        completions = llm.generate(prompts, max_new_tokens=count, stop_token_ids=[])
        assert all(len(completion.token_ids) == count for completion in completions)

    return {
        name: partial(generate, _prompts(model, scale, sequences, length).tolist(), new)
        for name, (sequences, length, new) in scale.requests.items()
    }


def transformers_network(model: str, scale: Scale) -> Any:
    import transformers

    values = config_of(model, scale)
    del values["quantization_config"]
    values["head_dim"] = values.pop("kv_channels", None) or values["head_dim"]
    config = transformers.AutoConfig.for_model(**values)
    torch.manual_seed(0)
    with torch.device(scale.device):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    network.generation_config.eos_token_id = None
    return network


def transformers_model(model: str, scale: Scale) -> Workloads:
    """bfloat16, both eager and compiled with a static cache. `generate` compiles only the decode steps."""
    import transformers

    network = transformers_network(model, scale)
    # A baseline that silently stopped compiling would make the engine look faster.
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    # A sliding cache would recompile at every step. With a plain cache, the mask applies the window.
    plain = transformers.LlamaConfig(num_hidden_layers=network.config.num_hidden_layers)
    settings = transformers.CompileConfig(dynamic=False)
    if scale.is_rehearsal:
        # Trace as usual, but skip the C++ compiler, which takes minutes.
        settings = transformers.CompileConfig(dynamic=False, backend="eager", mode=None)
        settings._compile_all_devices = True

    def generate(prompts: Tensor, count: int, cache: Any = None) -> None:
        options = {"attention_mask": torch.ones_like(prompts), "max_new_tokens": count, "do_sample": False}
        if cache is not None:
            cache.reset()
            options |= {"past_key_values": cache, "compile_config": settings}
        # For decode, `generate` switches to experts that copy their weights for each token. That suits one
        # sequence, but makes a batch several times slower.
        with mock.patch.object(network, "set_experts_implementation") if len(prompts) > 1 else nullcontext():
            assert network.generate(prompts, **options).shape[1] == prompts.shape[1] + count
        assert cache is None or torch._dynamo.utils.counters["stats"]["unique_graphs"]

    works: Workloads = {}
    for name, (sequences, length, new) in scale.requests.items():
        eager = partial(generate, _prompts(model, scale, sequences, length).to(scale.device), new)
        cache = transformers.StaticCache(config=plain, max_cache_len=length + new)
        works |= {f"{name} eager": eager, f"{name} compiled": partial(eager, cache)}
    return works


def attention(scale: Scale) -> Workloads:
    """The engine's kernel and compiled `flex_attention` on the same inputs, checked to agree."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    from engine.kernels.forward_batch import ForwardBatch, Span
    from engine.kernels.kv_cache import LayerKVCache
    from engine.kernels.prefill_attention import prefill_attention
    from engine.runtime.devices import sm_of
    from engine.runtime.paged_cache import PAGE_SIZE

    torch.manual_seed(0)
    normal = partial(torch.randn, device=scale.device, dtype=torch.bfloat16)
    q, sinks = normal(scale.attention_tokens, HEADS, HEAD_SIZE), normal(HEADS)
    k, v = normal(2, 1, KV_HEADS, scale.attention_tokens, HEAD_SIZE)
    batch = ForwardBatch.from_spans([Span(0, len(q), 0)], [0] * len(q), q.device)
    flex_q, out = q.transpose(0, 1)[None].contiguous(), torch.empty_like(q)
    paged = [each[0].unflatten(1, (-1, PAGE_SIZE)).transpose(0, 1).contiguous() for each in (k, v)]
    cache = LayerKVCache(*paged, torch.arange(len(paged[0]), dtype=torch.int32, device=q.device)[None])

    # Compiled for a CPU, flex_attention does not return the log-sum-exp that the sink needs.
    @torch.compile(dynamic=False, disable=scale.is_rehearsal)
    def flex(q: Tensor, k: Tensor, v: Tensor, mask: object) -> Tensor:
        out, total = flex_attention(q, k, v, block_mask=mask, enable_gqa=True, return_lse=True)
        return (out * torch.sigmoid(total - sinks[:, None])[..., None]).to(q.dtype)

    def repeat(call: Callable[[], object]) -> None:
        for _ in range(scale.attention_calls):
            call()

    def mask_of(window: int) -> object:
        def visible(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            return (key <= query) & (query - key < window) if window else key <= query

        return create_block_mask(visible, None, None, len(q), len(q), device=scale.device)

    works: Workloads = {}
    sm = sm_of(q.device) or 90  # Triton's interpreter takes Hopper's tiles.
    for name, window in WINDOWS.items():
        ours = partial(prefill_attention, q, cache, batch, out, sm=sm, sinks=sinks, window=window)
        theirs = partial(flex, flex_q, k, v, mask_of(window))
        want = theirs()[0].transpose(0, 1).float()
        ours()
        assert (out - want).norm() / want.norm() < 0.01
        works |= {f"{name} engine": partial(repeat, ours), f"{name} flex": partial(repeat, theirs)}
    return works
