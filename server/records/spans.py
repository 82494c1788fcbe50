"""OpenTelemetry spans under the GenAI names. They hold no prompt, reply or arguments."""

import logging
import time

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.trace.span import Span
from starlette.datastructures import Headers
from starlette.types import Scope

from strictcall.server.visit import Visit

OPERATIONS = {"completions": "text_completion", "gemini": "generate_content"}  # any other is a chat
TRACES_PATH = "/v1/traces"
LONGEST_TEXT = 256  # A tool's name is the client's.
COUNTING_PATHS = ("/input_tokens", "/count_tokens", ":countTokens")

logging.getLogger("opentelemetry.trace.span").setLevel(logging.ERROR)  # Its warnings quote a bad tracestate header.


class Spans:
    """A request's spans are made when it ends, from its `Visit`, and sent by another thread."""

    def __init__(self, endpoint: str, model_name: str) -> None:
        resource = Resource.create({"service.name": "strictcall"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, span_limits=SpanLimits(max_attribute_length=LONGEST_TEXT))
        exporter = OTLPSpanExporter(endpoint.rstrip("/").removesuffix(TRACES_PATH) + TRACES_PATH)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer, self._model_name = self._provider.get_tracer("strictcall"), model_name

    def record(self, visit: Visit, scope: Scope) -> None:
        asks_for_reply = (
            visit.api != "other" and scope["method"] == "POST" and not scope["path"].endswith(COUNTING_PATHS)
        )
        if not (asks_for_reply and visit.key_name):  # A stranger must not write in the operator's traces.
            return
        operation, epoch = OPERATIONS.get(visit.api, "chat"), time.time() - time.monotonic()
        span = self._tracer.start_span(
            f"{operation} {self._model_name}",
            TraceContextTextMapPropagator().extract(Headers(scope=scope)),
            SpanKind.SERVER,
            {"gen_ai.operation.name": operation, **self._attributes(visit)},
            start_time=nanoseconds(epoch + visit.started),
        )
        for call in visit.executions:
            execution = self._tracer.start_span(
                f"execute_tool {call.tool:.{LONGEST_TEXT}}",
                set_span_in_context(span),
                attributes={
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": call.tool,
                    "gen_ai.tool.call.id": call.id,
                },
                start_time=nanoseconds(epoch + call.started),
            )
            end(execution, None if call.verdict == "succeeded" else call.verdict, epoch + call.started + call.seconds)
        end(span, visit.error.code or str(visit.error.status) if visit.error else None, time.time())

    def close(self) -> None:
        self._provider.shutdown()

    def _attributes(self, visit: Visit) -> dict[str, str | float | list[str]]:
        known: dict[str, str | float | list[str] | None] = {
            "gen_ai.provider.name": "strictcall",
            "gen_ai.request.model": self._model_name,
            "http.response.status_code": visit.status,
            "strictcall.api": visit.api,
            "strictcall.key": visit.key_name,
            "strictcall.request_id": visit.id,
        }
        if sampling := visit.sampling:
            known |= {
                "gen_ai.request.max_tokens": sampling.max_tokens,
                "gen_ai.request.temperature": float(sampling.temperature),
                "gen_ai.request.top_p": float(sampling.top_p),
                "gen_ai.response.model": self._model_name,
                "gen_ai.response.finish_reasons": visit.finish_reasons,
                "gen_ai.response.time_to_first_chunk": visit.first_token_seconds,
                "gen_ai.usage.input_tokens": visit.prompt_tokens,
                "gen_ai.usage.cache_read.input_tokens": visit.cached_tokens,
                "gen_ai.usage.output_tokens": visit.output_tokens,
            }
        return {name: value for name, value in known.items() if value is not None}


def end(span: Span, error: str | None, seconds: float) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(nanoseconds(seconds))


def nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
