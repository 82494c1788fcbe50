"""A few seeded cases for each fuzzer, with neither atheris nor schemathesis, so that `make fuzz` does not rot."""

import json
import random

import fuzz_calls
import fuzz_patterns
import fuzz_routes
import fuzz_schemas
import pytest
from cases import encoded
from route_cases import blended, fault_in, good_request
from scripted import scripted_model
from serving import serving
from starlette.routing import Route

from strictcall.server import app
from strictcall.server.settings import Settings


@pytest.mark.parametrize("target", [fuzz_schemas, fuzz_patterns, fuzz_calls], ids=lambda target: target.__name__)
def test_many_cases_get_as_far_as_a_finished_value(target):
    rng, deep = random.Random(0), 0
    for _ in range(25):
        case = target.new_case(rng)
        deep += bool(target.run(json.loads(encoded(case))))
        deep += bool(target.run(json.loads(encoded(target.changed(case, rng)))))
    assert deep >= 12


def test_the_document_has_every_route(monkeypatch):
    routes, add = [], Route.__init__
    monkeypatch.setattr(
        Route, "__init__", lambda route, *args, **more: routes.append(route) or add(route, *args, **more)
    )
    app.create_app(scripted_model(), Settings(), None)
    served = {(method.lower(), route.path_format) for route in routes for method in route.methods - {"HEAD"}}
    assert served == {(method, path) for path, methods in fuzz_routes.document()["paths"].items() for method in methods}


def test_the_document_describes_what_a_function_validates():
    shapes = fuzz_routes.document()["components"]["schemas"]
    assert {"McpCall", "Namespace", "ToolUse", "SearchResult"} <= shapes.keys()


def test_good_requests_are_admitted_and_edited_ones_get_a_proper_answer():
    rng, statuses = random.Random(0), set()
    with serving(scripted_model()) as server:
        server.engine.generate = _writing_nothing
        for route in fuzz_routes.BODIES:
            path = route.format(name="any")
            assert server.http.post(path, json=good_request(path)).status_code == 200, path
            for _ in range(10):
                reply = server.http.post(path, content=encoded(blended(path, {"tools": [1], "n": 0}, rng)))
                assert fault_in("POST", path, reply.status_code, reply.text) is None, reply.request.content
                statuses.add(reply.status_code)
    assert statuses == {200, 400}


async def _writing_nothing(job):
    return
    yield


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/v1/completions", 500, '{"error":{"message":"m","type":"server_error","param":null,"code":null}}'),
        ("/v1/messages", 200, 'event: error\ndata: {"type":"error","error":{"type":"api_error","message":"m"}}'),
        ("/v1/messages", 400, '{"error":{"message":"m","type":"t","param":null,"code":null}}'),
        ("/v1beta/models", 405, "Method Not Allowed"),
    ],
)
def test_the_judge_of_replies_sees_faults(path, status, text):
    assert fault_in("POST", path, status, text)
