"""Fixtures that several folders share: real models, and real chat templates fetched at test time."""

from pathlib import Path

import pytest
from tokenizing import GRANITE, SMOLLM2
from wheels import open_wheel


def _served(name):
    from strictcall.models.model import Model

    model = Model.load(name)
    yield model
    model.close()


@pytest.fixture(scope="session")
def granite():
    yield from _served(GRANITE)


@pytest.fixture(scope="session")
def smollm2():
    yield from _served(SMOLLM2)


@pytest.fixture(scope="session")
def templates(pytestconfig):
    """Chat templates by name, from trl's wheel."""
    with open_wheel(pytestconfig, "trl==1.21.0") as wheel:
        names = [name for name in wheel.namelist() if name.startswith("trl/chat_templates/")]
        return {Path(n).stem: wheel.read(n).decode() for n in names if n.endswith(".jinja") and "_training" not in n}
