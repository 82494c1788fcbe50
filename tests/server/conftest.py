import pytest
from scripted import SMOLLM3, scripted_model
from serving import serving


@pytest.fixture(scope="session")
def scripted_server():
    with serving(scripted_model("Hi", context_length=4096)) as running:
        yield running


@pytest.fixture
def server(scripted_server):
    """Granite's tokenizer, template, grammar and parser, over an engine that writes what `play` gives it."""
    scripted_server.play("Hi")
    scripted_server.engine.delay, scripted_server.engine.healthy = 0, True
    return scripted_server


@pytest.fixture(scope="session")
def thinker():
    """The same with a model that can reason."""
    with serving(scripted_model("Hi", tokenizer=SMOLLM3)) as running:
        yield running


@pytest.fixture
def conversations(server, monkeypatch):
    """What the APIs ask of `server`'s model."""
    asked, prepare = [], server.model.prepare
    monkeypatch.setattr(server.model, "prepare", lambda *request: asked.append(request[0]) or prepare(*request))
    return asked
