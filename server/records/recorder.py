"""Hands each call and each ended request to all that record them."""

from contextlib import suppress

from starlette.types import Scope

from strictcall.server.errors import ApiError
from strictcall.server.policy.ruling import Forbidden
from strictcall.server.records.audit import AuditLog
from strictcall.server.records.log import log_request
from strictcall.server.records.metrics import Metrics
from strictcall.server.records.settings import Recording
from strictcall.server.visit import CallRecord, Visit


class Recorder:
    def __init__(self, settings: Recording, model_name: str, metrics: Metrics) -> None:
        self.metrics, self._audit, self._spans = metrics, AuditLog.open(settings), None
        if settings.otlp_endpoint:
            from strictcall.server.records.spans import Spans  # Its SDK is slow to import.

            self._spans = Spans(str(settings.otlp_endpoint), model_name)

    def record_call(self, visit: Visit, call: CallRecord) -> None:
        """Raises `ApiError` if the audit log cannot be written."""
        if self._audit:
            self._audit.write(visit, call)
        self.metrics.count_call(call)

    def record_request(self, visit: Visit, scope: Scope) -> None:
        if isinstance(error := visit.error, Forbidden):
            with suppress(ApiError):  # Nothing was handed over.
                self.record_call(visit, CallRecord("call", "", error.tool or "", "forbidden", rules=(error.rule,)))
        self.metrics.count_request(visit)
        log_request(visit, scope)
        if self._spans:
            self._spans.record(visit, scope)

    def close(self) -> None:
        if self._spans:
            self._spans.close()
