"""Each way that vLLM can run, against the embedded engine with no forced runs."""

import asyncio
from contextlib import closing
from dataclasses import replace

import pytest
import vllm
from jobs import run, tokens_of
from prometheus_client import REGISTRY
from test_faults import report
from tokenizing import SMOLLM2, load_tokenizer
from vllm_serving import on_vllm

from strictcall.grammars import Choice, Repeat, Sequence, Token
from strictcall.models.conversation import Conversation, Message, Sampling
from strictcall.models.model import Model
from strictcall.models.settings import ModelSettings

IS_PINNED = vllm.__version__.startswith("0.36")


def poems(model):
    """Given token by token, a refrain has one split, forced or not. The word after it shows if the KV is right."""
    refrain = map(Token, load_tokenizer(SMOLLM2).encode("\nAnd then I saw the"))
    poem = Repeat(Sequence((*refrain, Choice(tuple(map(Token, range(2000, 6000)))))), at_least=12, at_most=12)
    topics = "the sea", "a hospital", "football", "computers"
    questions = [Conversation((Message("user", f"Write a poem about {topic}."),)) for topic in topics]
    turns = [model.prepare(question, Sampling(temperature=0, max_tokens=100)) for question in questions]
    return run(model.engine, *(replace(turn.job, grammar=poem) for turn in turns))


@pytest.fixture(scope="module")
def expected():
    plain = ModelSettings(engine="embedded", dtype="float32", forced_runs="off", guesses="off")
    with closing(Model.load(SMOLLM2, plain)) as model:
        results = poems(model)
    assert len(set(map(tokens_of, results))) > 1
    return results


def same_tokens(results, expected):
    return list(map(tokens_of, results)) == list(map(tokens_of, expected))


def has_forced_runs(results):
    return all(len(runs) < 0.7 * len(tokens_of(runs)) for runs in results)


@pytest.fixture
def gpu_runner(monkeypatch):
    """The pinned version then uses the model runner that it has for GPUs. See `install.py`."""
    if IS_PINNED:
        monkeypatch.setenv("TRITON_INTERPRET", "1")


def test_preemption_and_chunks(expected, gpu_runner):
    small = ["--num-gpu-blocks-override=7", "--max-model-len=160", "--max-num-batched-tokens=16"]
    with on_vllm(SMOLLM2, *small, "--no-enable-prefix-caching") as model:
        results = poems(model)
        assert asyncio.run(report(model.engine))["preempted"] > 0
    assert same_tokens(results, expected) and has_forced_runs(results)


def test_speculative_decoding(expected, gpu_runner):
    drafts = '{"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_min": 1, "prompt_lookup_max": 3}'
    with on_vllm(SMOLLM2, "--speculative-config", drafts) as model:
        assert same_tokens(poems(model), expected)
        totals = {
            each.name: each.value for metric in REGISTRY.collect() for each in metric.samples if "spec_dec" in each.name
        }
    assert 0 < totals["vllm:spec_decode_num_accepted_tokens_total"] < totals["vllm:spec_decode_num_draft_tokens_total"]


@pytest.mark.parametrize("flag", ["--tensor-parallel-size=3", "--pipeline-parallel-size=2", "--data-parallel-size=2"])
def test_parallelism(expected, flag):
    if "pipeline" in flag and not IS_PINNED:
        pytest.skip("In eager mode, 0.32's CPU runner skips the warm-up that makes its buffer between stages")
    with on_vllm(SMOLLM2, flag) as model:
        results = poems(model)
    assert same_tokens(results, expected) and has_forced_runs(results)
