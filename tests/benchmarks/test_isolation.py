"""The isolation benchmark's requests and its search for the largest, on the scripted engine. No time is asserted."""

from dataclasses import replace

import pytest
from scripted import scripted_model
from serving import call, serving

from strictcall.benchmarks.isolation.__main__ import body_of, costliest, times_beside
from strictcall.benchmarks.isolation.kinds import KINDS


@pytest.fixture(scope="module")
def server():
    script = call("t0", {"room": "hall", "on": True, "level": "low"})
    with serving(scripted_model(script, context_length=2048)) as running:
        yield running


@pytest.mark.parametrize("name", KINDS)
def test_a_small_request_of_each_kind_is_admitted(server, name):
    assert server.http.post("/v1/chat/completions", content=body_of(KINDS[name].tools(2), "Hi")).is_success


def test_the_largest_admitted_request_is_sent_beside_ordinary_ones(server):
    address, kind = f"127.0.0.1:{server.port}", replace(KINDS["enum"], largest=2000)
    size, body = costliest(address, kind)
    assert server.http.post("/v1/chat/completions", content=body_of(kind.tools(2 * size), "Hi")).status_code == 400
    times, statuses = times_beside(address, body, clients=2, seconds=0.5)
    assert times and set(statuses) == {200}
