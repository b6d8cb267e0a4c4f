"""The prefill and decode attention kernels, against the plain path in float64."""

import pytest
import torch

from engine.kernels.forward_batch import ForwardBatch, Span
from engine.kernels.kv_cache import LayerKVCache
from engine.kernels.support import Feature
from engine.layers.attention import reference_attention
from engine.quant.fp8 import FP8_DTYPE, to_fp8
from tests.engine.kernels.inputs import FP8_CODE_LIMIT, LIMITS, RandomTensors, every_dtype, sm_for
from tests.engine.references import error, skip_unless_supported

BF16 = torch.bfloat16


class Case:
    """Sequences with `past` tokens in the cache and `length` new ones, given as `(past, length)`."""

    def __init__(
        self, device, runs, heads=6, kv_heads=2, size=32, dtype=BF16, fp8=False, sinks=True, window=0
    ):
        draw, spans = RandomTensors(device), []
        for row, (past, length) in enumerate(runs):
            spans.append(Span(row, sum(span.length for span in spans), length, past))
        self.batch = ForwardBatch.from_spans(spans, torch.device(device))
        shape = (len(runs), kv_heads, max(map(sum, runs)) + 3, size)
        self.cache = LayerKVCache(draw.normal(*shape, dtype=dtype), draw.normal(*shape, dtype=dtype))
        if fp8:
            skip_unless_supported(Feature.FP8_KV_CACHE, device)
            keys, values = (
                to_fp8(self.cache.keys, draw.scalar(0.01)),
                to_fp8(self.cache.values, draw.scalar(0.03)),
            )
            self.cache = LayerKVCache(keys, values, 0.01, 0.03)
        self.queries = draw.normal(len(self.batch.rows), heads, size, dtype=dtype, spread=2)
        self.sinks = draw.normal(heads, dtype=dtype) + 3 if sinks else None
        self.options = {"sm": sm_for(device), "sinks": self.sinks, "window": window}
        self.want = reference_attention(self.queries.double(), self.cache, self.batch, self.sinks, window)

    def prefill(self, **options):
        from engine.kernels.prefill_attention import prefill_attention

        return prefill_attention(self.queries, self.cache, self.batch, **self.options, **options)

    def decode(self, **options):
        from engine.kernels.decode_attention import decode_attention

        return decode_attention(self.queries, self.cache, self.batch, **self.options, **options)


@every_dtype
def test_prefill_of_unequal_runs(kernel_device, dtype):
    case = Case(kernel_device, [(0, 45), (0, 1), (130, 5)], dtype=dtype)
    assert error(case.prefill(), case.want) < LIMITS[dtype]


@pytest.mark.parametrize(
    "options",
    [{"window": 8}, {"window": 70, "sinks": False}, {"fp8": True, "sinks": False}, {"size": 24, "heads": 2}],
    ids=["window", "long_window", "fp8_cache", "odd_head"],
)
def test_prefill_and_decode(kernel_device, options):
    case = Case(kernel_device, [(0, 30), (140, 9)], **options)
    assert error(case.prefill(), case.want) < LIMITS[BF16]
    case = Case(kernel_device, [(0, 1), (140, 1)], **options)
    assert error(case.decode(), case.want) < LIMITS[BF16]


@pytest.mark.parametrize("splits", [1, 3, 12])
def test_decode_around_the_window_equals_prefill(kernel_device, splits):
    """Lengths of one, of the window, one less, one more and three times it; and more splits than keys."""
    runs = [(length - 1, 1) for length in (1, 7, 8, 9, 24)]
    case = Case(kernel_device, runs, heads=2, kv_heads=1, dtype=torch.float32, window=8)
    assert error(case.decode(splits=splits), case.want) < LIMITS[torch.float32]
    assert error(case.decode(splits=splits), case.prefill()) < LIMITS[torch.float32]


@every_dtype
def test_a_split_decode_counts_the_sink_once(kernel_device, dtype):
    case = Case(kernel_device, [(300, 1), (2, 1)], kv_heads=1, dtype=dtype)
    assert error(case.decode(splits=3), case.want) < LIMITS[dtype]


def test_the_result_as_fp8_codes(kernel_device):
    case = Case(kernel_device, [(40, 1), (3, 1)], dtype=torch.float32, fp8=True)
    scale = 0.005
    for got in (
        case.prefill(out_scale=scale),
        case.decode(out_scale=scale),
        case.decode(out_scale=scale, splits=2),
    ):
        assert got.dtype == FP8_DTYPE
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
    assert error(case.prefill(), case.want) < LIMITS[BF16]
    for runs in ([(4095, 1)], [(97 * row, 1) for row in range(32)]):
        case = Case("cuda", runs, **FULL_SIZE[model])
        assert error(case.decode(), case.want) < LIMITS[BF16]


@pytest.mark.gpu
def test_very_long_attention_over_an_fp8_cache_keeps_its_precision():
    case = Case("cuda", [(131071, 1)], **FULL_SIZE["gpt_oss"], fp8=True)
    assert error(case.decode(), case.want) < LIMITS[BF16]
    assert error(case.prefill(), case.want) < LIMITS[BF16]
