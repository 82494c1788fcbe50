"""SmolLM2's real weights under other families' formats. It is too small to know them, so only the grammar can pass."""

import subprocess
import sys

import pytest
from serving import LAMP, SHARED, calls_of, serving
from tokenizing import SMOLLM2, load_tokenizer

from strictcall.models.model import Model
from strictcall.models.prompt import Prompter

FORCED = ["qwen3-coder", "deepseek-v4", "llama-pythonic", "gemma4", "mistral-args", "kimi-k2"]
QUESTION = {"role": "user", "content": "Switch the hall lamp on."}


def as_family(model, family):
    """What `--family` gives, with no second copy of the weights."""
    prompter = Prompter(load_tokenizer(SMOLLM2), SMOLLM2, family)
    return Model(model.name, prompter, model.compiler.vocabulary, model.compiler, model.engine, model.settings)


@pytest.mark.parametrize("family", ["qwen3-coder", "llama-pythonic", "gemma4"])
def test_each_encoding_gives_a_valid_call(smollm2, family):
    request = {"tools": [LAMP], "tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 100}
    with serving(as_family(smollm2, family)) as server:
        choice = server.sdk.chat.completions.create(model="m", messages=[QUESTION], temperature=0, **request).choices[0]
    ((name, arguments),) = calls_of(choice)
    assert (name, choice.finish_reason) == (LAMP["function"]["name"], "tool_calls")
    assert set(arguments) == set(LAMP["function"]["parameters"]["required"])


@pytest.mark.long
@pytest.mark.skipif(not (SHARED / "replay.py").exists(), reason="needs the request cases in ../shared")
@pytest.mark.parametrize("family", FORCED)
def test_requests_from_the_field(smollm2, family):
    with serving(as_family(smollm2, family)) as server:
        cases, url = SHARED / "data/field-requests.jsonl", f"{server.url}/v1"
        replay = subprocess.run([sys.executable, SHARED / "replay.py", cases, "--url", url], capture_output=True)
    assert (replay.returncode, server.model.failed_checks) == (0, 0), (replay.stdout + replay.stderr).decode()
