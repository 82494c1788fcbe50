import json
from contextlib import ExitStack

import pytest
from mcp_shop import shop_on_loopback
from scripted import scripted_model
from serving import serving


@pytest.fixture(scope="module")
def shops():
    with shop_on_loopback() as first, shop_on_loopback() as second:
        yield first, second


@pytest.fixture
def shop(shops):
    shops[0].reset()
    return shops[0]


@pytest.fixture
def elsewhere(shops):
    """A server that the operator has not allowed."""
    shops[1].reset()
    return shops[1]


@pytest.fixture(scope="module")
def usual_server(shops):
    with serving(scripted_model(context_length=32768), mcp_allowed_urls=[shops[0].url]) as running:
        yield running


@pytest.fixture
def serve(usual_server, shop):
    """A server that plays these scripts. It is a new one if it has settings of its own."""

    def play(*scripts, **settings):
        server = usual_server
        if settings:
            model = scripted_model(context_length=settings.pop("context", 8192))
            server = stack.enter_context(serving(model, **{"mcp_allowed_urls": [shop.url]} | settings))
        server.play(*scripts)
        server.engine.jobs.clear()
        return server

    with ExitStack() as stack:
        yield play


@pytest.fixture
def config(tmp_path):
    def write(**servers):
        (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        return path

    return write
