"""Fixtures that several folders share: real models, and real chat templates fetched at test time."""

import os
import signal
from contextlib import closing

import pytest
from tokenizing import GRANITE, SMOLLM2
from wheels import trl_templates


def pytest_addoption(parser):
    parser.addoption("--engine", choices=["embedded", "vllm"], default="embedded", help="what runs the real models")


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "on_vllm" and config.option.engine != "vllm") or None


def pytest_collection_modifyitems(items, config):
    if config.option.engine == "vllm":
        items[:] = [
            item
            for item in items
            if item.path.parent.name == "on_vllm" or {"granite", "smollm2"} & {*item.fixturenames}
        ]


@pytest.fixture(scope="session", autouse=True)
def without_operator_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("STRICTCALL_") and "CACHE_DIR" not in name]:
            patch.delenv(name)
        patch.setenv("STRICTCALL_STORE", str(tmp_path_factory.mktemp("store") / "responses.sqlite"))
        patch.setenv("STRICTCALL_AUDIT_SECRET_FILE", str(tmp_path_factory.mktemp("audit") / "secret"))
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts a background job with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def _served(name, engine, dtype=None):
    from vllm_serving import on_vllm

    from strictcall.models.model import Model
    from strictcall.models.settings import ModelSettings

    settings = ModelSettings(engine=engine, dtype=dtype)
    with on_vllm(name) if engine == "vllm" else closing(Model.load(name, settings)) as model:
        yield model


@pytest.fixture(scope="session")
def reusable(pytestconfig):
    """How many tokens of a known prefix the engine takes from its cache."""
    from vllm_serving import BLOCK

    return lambda tokens: tokens - tokens % BLOCK if pytestconfig.option.engine == "vllm" else tokens


@pytest.fixture(scope="session")
def granite(pytestconfig):
    yield from _served(GRANITE, pytestconfig.option.engine)


@pytest.fixture(scope="session")
def smollm2(pytestconfig):
    """In float32, since tests compare it closely with transformers."""
    yield from _served(SMOLLM2, pytestconfig.option.engine, "float32")


@pytest.fixture(scope="session")
def templates(pytestconfig):
    return trl_templates(pytestconfig)
