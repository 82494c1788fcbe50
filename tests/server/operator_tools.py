"""What an operator sets and reads."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families


def key(secret, **fields):
    return {"sha256": hashlib.sha256(secret.encode()).hexdigest(), **fields}


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def audit_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="ascii").splitlines()]


def scrape(server, **headers):
    """By `name` or `name{value,value}`, without our prefix, as Prometheus' parser reads them."""
    response = server.http.get("/metrics", headers=headers)
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4"), response.text
    values = {}
    for family in text_string_to_metric_families(response.text):
        for sample in family.samples:
            labels = "{" + ",".join(sample.labels.values()) + "}" if sample.labels else ""
            values[sample.name.removeprefix("strictcall_") + labels] = sample.value
    return values


@contextmanager
def otlp_receiver():
    """Yields its URL, and the spans that it has been sent."""
    spans = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            spans.extend(span for each in sent.resource_spans for scope in each.scope_spans for span in scope.spans)
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{receiver.server_port}", spans
        finally:
            receiver.shutdown()


def attributes_of(span):
    def plain(value):
        kind = value.WhichOneof("value")
        return [plain(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)

    return {each.key: plain(each.value) for each in span.attributes}
