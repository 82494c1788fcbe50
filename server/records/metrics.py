"""Prometheus metrics. A label's values come from our code or the operator's file, never from a request."""

from collections.abc import Sequence

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily

from strictcall.models.model import Model
from strictcall.server.access.allowance import Places
from strictcall.server.visit import CallRecord, Visit

disable_created_metrics()  # They would double the series of every counter.
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 150, 600)


class Metrics:
    def __init__(self, model: Model, queue: Places) -> None:
        self._model, self._shared, self._by_key = model, CollectorRegistry(), CollectorRegistry()

        def counter(name: str, about: str, *labels: str) -> Counter:
            registry = self._by_key if "key" in labels else self._shared
            return Counter(name, about, labels, "strictcall", registry=registry)

        def gauge(name: str, about: str) -> Gauge:
            return Gauge(name, about, (), "strictcall", registry=self._shared)

        def histogram(name: str, about: str, *labels: str) -> Histogram:
            return Histogram(name, about, labels, "strictcall", registry=self._shared, buckets=SECONDS)

        self._requests = counter("requests", "Requests that have ended.", "api", "status")
        self._refusals = counter("refusals", "Requests that ended with a 4xx error, by its code.", "code")
        self._failures = counter("failures", "Requests that ended with a 5xx error, also in a stream.", "code")
        self._request_seconds = histogram("request_seconds", "From arrival to the end of a reply.", "api")
        self._first_token_seconds = histogram("first_token_seconds", "From arrival to the first token.", "api")
        self.waiting = gauge("replies_waiting", "Replies that the engine has not begun to write.")
        self.running = gauge("replies_running", "Replies that the engine is writing.")
        gauge("queue_taken", "Places of --max-queue that are taken.").set_function(lambda: queue.taken)
        self._tokens = counter("tokens", "Tokens. The cached ones are also among the prompt's.", "kind")
        self._passes = counter("passes", "Forward passes that gave a reply tokens, counted for each reply.")
        self._calls = counter("calls", "Calls and MCP executions, as in the audit log.", "event", "verdict")
        self.dead_ends = counter("dead_ends", "Replies in which a guard left the model no way on.")
        self._compile_seconds = histogram("compile_seconds", "Time to compile a grammar that was not cached.")
        self._cache_hits = counter("grammar_cache_hits", "Grammars that were found in the cache.")
        self._cache_misses = counter("grammar_cache_misses", "Grammars that were compiled.")
        gauge("grammar_cache_bytes", "The size of the grammar cache.").set_function(lambda: model.compiler.used_bytes)
        if prefix_cache_bytes := getattr(model.engine, "prefix_cache_bytes", None):  # vLLM's has one size for ever.
            gauge("prefix_cache_bytes", "The size of the prefix cache.").set_function(prefix_cache_bytes)
        self._key_requests = counter("key_requests", "Requests that have ended, for each key.", "key", "status")
        self._key_tokens = counter("key_tokens", "Tokens, for each key.", "key", "kind")
        ProcessCollector(registry=self._shared)
        self._shared.register(self)
        model.count_grammar = self._count_grammar

    def collect(self) -> Sequence[CounterMetricFamily]:
        about = "Calls and replies that failed the final check. Anything but 0 is a bug."
        return [CounterMetricFamily("strictcall_failed_checks", about, self._model.failed_checks)]

    def text(self, with_keys: bool) -> bytes:
        return generate_latest(self._shared) + (generate_latest(self._by_key) if with_keys else b"")

    def count_call(self, call: CallRecord) -> None:
        self._calls.labels(call.event, call.verdict).inc()

    def count_request(self, visit: Visit) -> None:
        self._requests.labels(visit.api, visit.status).inc()
        if visit.key_name:
            self._key_requests.labels(visit.key_name, visit.status).inc()
        if error := visit.error:
            (self._refusals if error.status < 500 else self._failures).labels(error.code or error.status).inc()
        if visit.first_token_seconds is not None:
            self._request_seconds.labels(visit.api).observe(visit.seconds)
            self._first_token_seconds.labels(visit.api).observe(visit.first_token_seconds)
            self._passes.inc(visit.passes)
        tokens = {"prompt": visit.prompt_tokens, "cached": visit.cached_tokens, "output": visit.output_tokens}
        for kind, count in tokens.items() if visit.prompt_tokens else ():
            self._tokens.labels(kind).inc(count)
            self._key_tokens.labels(visit.key_name, kind).inc(count)

    def _count_grammar(self, compile_seconds: float | None) -> None:
        if compile_seconds is None:
            self._cache_hits.inc()
        else:
            self._cache_misses.inc()
            self._compile_seconds.observe(compile_seconds)
