"""The prefill and decode attention kernels, against the plain path in float64."""

import pytest
import torch
from torch.nn.functional import pad

from engine.kernels.forward_batch import MAX_PREFILLS, BatchShape, ForwardBatch, Span, pack
from engine.kernels.kv_cache import LayerKVCache
from engine.kernels.support import Feature
from engine.layers.attention import reference_attention
from engine.quant.fp8 import FP8_DTYPE, to_fp8
from engine.runtime.paged_cache import PAGE_SIZE
from tests.engine.kernels.inputs import FP8_CODE_LIMIT, LIMITS, RandomTensors, every_dtype, sm_for
from tests.engine.references import error, skip_unless_supported

BF16 = torch.bfloat16


class Case:
    """Sequences with `past` tokens in the cache and `length` new ones, given as `(past, length)`.

    Their pages are scattered. All that they must not read is NaN, as another request may have left it.
    """

    def __init__(
        self, device, runs, heads=6, kv_heads=2, size=32, dtype=BF16, fp8=False, sinks=True, window=0
    ):
        draw = RandomTensors(device)
        spans = sorted(
            (Span(row, length, past) for row, (past, length) in enumerate(runs)), key=lambda s: s.length > 1
        )
        self.spans, ids = spans, [0] * sum(span.length for span in spans)
        self.batch = ForwardBatch.from_spans(spans, ids, torch.device(device))
        width = max(map(sum, runs)) // PAGE_SIZE + 1
        table = torch.randperm(len(runs) * width, generator=torch.Generator().manual_seed(0)).view(-1, width)
        stored = draw.normal(2, table.numel(), kv_heads, PAGE_SIZE, size, dtype=dtype)
        places = torch.arange(width * PAGE_SIZE)
        for row, length, past in spans:
            first = max(past - window + 1, 0) // PAGE_SIZE * PAGE_SIZE if window else 0
            unseen = places[(places < first) | (places >= past + length)]
            stored[:, table[row, unseen // PAGE_SIZE], :, unseen % PAGE_SIZE] = torch.nan
        self.cache = LayerKVCache(*stored, table.int().to(device))
        if fp8:
            skip_unless_supported(Feature.FP8_KV_CACHE, device)
            keys, values = to_fp8(stored[0], draw.scalar(0.01)), to_fp8(stored[1], draw.scalar(0.03))
            self.cache = LayerKVCache(keys, values, self.cache.page_table, 0.01, 0.03)
        self.queries = draw.normal(len(ids), heads, size, dtype=dtype, spread=2)
        self.sinks = draw.normal(heads, dtype=dtype) + 3 if sinks else None
        self.options = {"sm": sm_for(device), "sinks": self.sinks, "window": window}
        self.want = reference_attention(self.queries.double(), self.cache, self.batch, self.sinks, window)

    def run(self, batch=None, out_scale=None, **decode_options):
        """Run both kernels. Decode goes last, so that it would spoil any row that is not its own."""
        from engine.kernels.decode_attention import decode_attention
        from engine.kernels.prefill_attention import prefill_attention

        batch, options = batch or self.batch, self.options | {"out_scale": out_scale}
        queries = pad(self.queries, (0, 0, 0, 0, 0, batch.shape.tokens - len(self.queries)))
        out = torch.full_like(queries, torch.nan).to(FP8_DTYPE if out_scale else queries.dtype)
        if batch.shape.has_prefills:
            prefill_attention(queries, self.cache, batch, out, **options)
        if batch.shape.decodes:
            decode_attention(queries, self.cache, batch, out, **options, **decode_options)
        return out[: len(self.queries)]


@every_dtype
def test_prefill_of_unequal_runs(kernel_device, dtype):
    case = Case(kernel_device, [(0, 45), (0, 1), (130, 5)], dtype=dtype)
    assert error(case.run(), case.want) < LIMITS[dtype]


@pytest.mark.parametrize(
    "options",
    [{"window": 8}, {"window": 70, "sinks": False}, {"fp8": True, "sinks": False}, {"size": 24, "heads": 2}],
    ids=["window", "long_window", "fp8_cache", "odd_head"],
)
def test_prefill_and_decode(kernel_device, options):
    case = Case(kernel_device, [(0, 30), (140, 9)], **options)
    assert error(case.run(), case.want) < LIMITS[BF16]
    case = Case(kernel_device, [(0, 1), (140, 1)], **options)
    assert error(case.run(), case.want) < LIMITS[BF16]


@pytest.mark.parametrize("splits", [1, 3, 12])
def test_decode_around_the_window(kernel_device, splits):
    """Lengths of one, of the window, one less, one more and over two pages; and more splits than keys."""
    runs = [(length - 1, 1) for length in (1, 7, 8, 9, 67, 72)]
    case = Case(kernel_device, runs, heads=2, kv_heads=1, dtype=torch.float32, window=8)
    assert error(case.run(splits=splits), case.want) < LIMITS[torch.float32]


@pytest.mark.parametrize("splits", [1, 2])
def test_a_mixed_batch_padded_as_for_a_graph(kernel_device, splits):
    case = Case(kernel_device, [(70, 1), (62, 5), (3, 1), (0, 2)], heads=2, kv_heads=1)
    shape = BatchShape(tokens=16, decodes=12, has_prefills=True)
    padded = ForwardBatch.view(pack(case.spans, [0] * 9, shape).to(kernel_device), shape)
    assert error(case.run(padded, splits=splits), case.want) < LIMITS[BF16]


def test_as_many_prompts_as_a_batch_holds(kernel_device):
    case = Case(kernel_device, [(0, 2)] * MAX_PREFILLS, heads=1, kv_heads=1)
    assert error(case.run(), case.want) < LIMITS[BF16]


def test_more_splits_than_are_merged_at_once(kernel_device):
    case = Case(kernel_device, [(700, 1)], heads=1, kv_heads=1, size=16, dtype=torch.float32)
    assert error(case.run(splits=11), case.want) < LIMITS[torch.float32]


@every_dtype
def test_a_split_decode_counts_the_sink_once(kernel_device, dtype):
    case = Case(kernel_device, [(300, 1), (2, 1)], kv_heads=1, dtype=dtype)
    assert error(case.run(splits=3), case.want) < LIMITS[dtype]


def test_the_result_as_fp8_codes(kernel_device):
    case = Case(kernel_device, [(40, 1), (3, 2)], dtype=torch.float32, fp8=True)
    scale = 0.005
    for got in (case.run(out_scale=scale), case.run(out_scale=scale, splits=2)):
        assert error(got, to_fp8(case.want, torch.tensor(scale))) < FP8_CODE_LIMIT


FULL_SIZE = {
    "nemotron": {"heads": 24, "kv_heads": 8, "size": 128, "fp8": True, "sinks": False},
    "gpt_oss": {"heads": 64, "kv_heads": 8, "size": 64},
    "gpt_oss_window": {"heads": 64, "kv_heads": 8, "size": 64, "window": 128},
}


@pytest.mark.gpu
@pytest.mark.parametrize("model", FULL_SIZE)
def test_at_full_size(model):
    case = Case("cuda", [(0, 8192), (1000, 77)], **FULL_SIZE[model])
    assert error(case.run(), case.want) < LIMITS[BF16]
    for runs in ([(4095, 1)], [(97 * row, 1) for row in range(32)]):
        case = Case("cuda", runs, **FULL_SIZE[model])
        assert error(case.run(), case.want) < LIMITS[BF16]


@pytest.mark.gpu
def test_very_long_attention_over_an_fp8_cache_keeps_its_precision():
    case = Case("cuda", [(131071, 1), (131070, 2)], **FULL_SIZE["gpt_oss"], fp8=True)
    assert error(case.run(), case.want) < LIMITS[BF16]
