"""What `/metrics` shows. Totals are added when a request ends, so that a token costs nothing."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from engine.runtime.generation_loop import GenerationLoop
from engine.runtime.reply import Reply

_PREFIX = "stagebot_engine_"
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250)


class Metrics(Collector):
    def __init__(self, loop: GenerationLoop) -> None:
        self._loop, self.registry = loop, CollectorRegistry()
        self.registry.register(self)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(_PREFIX + name, text, labels, registry=self.registry)

        def histogram(name: str, text: str) -> Histogram:
            return Histogram(_PREFIX + name, text, buckets=_SECONDS, registry=self.registry)

        self._finished = counter("finished_sequences", "Sequences that have ended.", "reason")
        self._prompt_tokens = counter("prompt_tokens", "Prompt tokens of the sequences that have ended.")
        self._output_tokens = counter("output_tokens", "Output tokens of the sequences that have ended.")
        self.first_token = histogram("first_token_seconds", "From queueing a request to its first token.")
        self.duration = histogram("request_seconds", "From queueing a request to its end.")

    def count(self, reply: Reply) -> None:
        request = reply.request
        self._finished.labels(reply.finish_reason or ("error" if request.error else "abort")).inc()
        self._prompt_tokens.inc(request.prompt_length)
        self._output_tokens.inc(len(request.ids) - request.prompt_length)

    def collect(self) -> Iterator[Metric]:
        stats = self._loop.stats
        for name, text, value in (
            ("running_sequences", "Sequences in the batch.", stats.running),
            ("waiting_sequences", "Sequences that wait for room.", stats.waiting),
            ("cache_pages", "Pages in the KV cache.", stats.pages),
            ("used_cache_pages", "Pages that running sequences hold.", stats.used_pages),
        ):
            yield GaugeMetricFamily(_PREFIX + name, text, value)
        for name, text, value in (
            ("preemptions", "Times that a sequence gave up its pages.", stats.preemptions),
            ("cached_tokens", "Prompt tokens that were found in the prefix cache.", stats.cached_tokens),
        ):
            yield CounterMetricFamily(_PREFIX + name, text, value)
