from functools import partial

import pytest
from makers import more_templates, tokenizer_folder


@pytest.fixture(scope="session")
def all_templates(pytestconfig, templates):
    """Those of trl, llama.cpp and Xinference, by name."""
    return templates | more_templates(pytestconfig)


@pytest.fixture(scope="session")
def folder_of(pytestconfig):
    """The folder of a kind of tokenizer."""
    return partial(tokenizer_folder, pytestconfig)
