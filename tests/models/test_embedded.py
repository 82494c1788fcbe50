"""The embedded engine on tiny random models of each kind of cache, against one plain pass over all the tokens."""

import asyncio
from contextlib import aclosing
from functools import cache

import pytest
import torch
import transformers
from jobs import PROMPT, cached, job, run, tokens_of
from tokenizing import SMOLLM2, load_tokenizer

from strictcall.grammars import Compiler, Vocabulary
from strictcall.models.embedded.engine import EmbeddedEngine
from strictcall.models.embedded.network import Network
from strictcall.models.errors import GenerationError
from strictcall.models.settings import ModelSettings

MAMBA = {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8}
KINDS = {
    "llama": {},
    "mistral": {"sliding_window": 6},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"], "num_local_experts": 0, **MAMBA},
    "bamba": {"attn_layer_indices": [1], **MAMBA},  # It must be told the positions.
    "mamba": {},  # It cannot take several tokens after a state.
}


@cache
def tiny_model(kind):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=49152, num_hidden_layers=2, initializer_range=0.3, **sizes, **KINDS[kind]
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config)


@cache
def grammars():
    vocabulary = Vocabulary.from_tokenizer(load_tokenizer(SMOLLM2))
    return vocabulary, Compiler(vocabulary)


class WatchedNetwork(Network):
    """Records the tokens of each pass, and fails on `poison`."""

    poison = 7777

    def __init__(self, model):
        self.passes = []
        super().__init__(model)
        self.passes.clear()

    def forward(self, tokens, position, state):
        if self.poison in tokens:
            raise MemoryError
        self.passes.append(list(tokens))
        return super().forward(tokens, position, state)


@pytest.fixture
def start():
    engines = []

    def start(kind="llama", **settings):
        network = WatchedNetwork(tiny_model(kind))
        engines.append(EmbeddedEngine(network, *grammars(), 4096, ModelSettings(prompt_chunk=8, **settings)))
        return engines[-1], network

    yield start
    for engine in engines:
        engine.close()


@pytest.mark.parametrize("kind", KINDS)
def test_chunks_and_reused_prefixes_give_the_logits_of_one_plain_pass(start, kind):
    engine, network = start(kind)

    def checked(prompt):
        (runs,) = run(engine, job(prompt))
        written = tokens_of(runs)
        with torch.inference_mode():
            logits = tiny_model(kind)(torch.tensor([prompt + written]), use_cache=False).logits[0, len(prompt) - 1 :]
        expected = logits.log_softmax(-1)[range(6), written].tolist()
        assert [run.scores[0].logprob for run in runs] == pytest.approx(expected, abs=1e-3)
        return written, runs[0].cached_tokens

    written, first = checked(PROMPT)
    next_turn, branch = (*PROMPT, *written, 50, 51, 52), (*PROMPT[:20], 60, 61, 62)
    reused = [checked(prompt)[1] for prompt in (PROMPT, next_turn, branch, PROMPT, PROMPT[:1])]
    assert first == 0
    assert reused == {"llama": [29, 35, 20, 29, 0], "mamba": [0] * 5}.get(kind, [29, 35, 0, 29, 0])
    assert max(map(len, network.passes)) == 8 or kind == "mamba"


def test_a_model_that_loses_its_state_is_refused():
    class Forgetful(Network):
        def forward(self, tokens, position, state):
            return super().forward(tokens, position, None)

    with pytest.raises(ValueError, match="keeps its state"):
        Forgetful(tiny_model("llama"))


def test_jobs_at_once_give_what_they_give_alone(start):
    jobs = [job(PROMPT[: 5 + 4 * n], temperature=n % 2, seed=n, max_tokens=3 + n) for n in range(7)]
    alone, _ = start(prefix_cache_bytes=0)
    crowded, _ = start(max_running=3)
    assert list(map(tokens_of, run(crowded, *jobs))) == [tokens_of(run(alone, job)[0]) for job in jobs]


def test_a_long_prompt_does_not_hold_up_a_short_one(start):
    engine, network = start()
    long_prompt = range(2000, 4000)
    run(engine, job(long_prompt), job(PROMPT))
    ends = [tokens[-1] for tokens in network.passes]
    assert ends.index(PROMPT[-1]) < ends.index(long_prompt[-1])


def test_choices_read_their_prompt_once(start):
    engine, _ = start()
    results = run(engine, *(job(temperature=1, seed=seed) for seed in range(3)))
    assert sorted(runs[0].cached_tokens for runs in results) == [0, 29, 29]


def test_the_prefix_cache_is_capped_and_drops_the_least_recently_used(start):
    per_token = 2 * 2 * 32 * 4  # Layers, keys and values, width, float32.
    engine, _ = start(prefix_cache_bytes=80 * per_token)
    a, b, c = (range(first, first + 30) for first in (100, 200, 300))
    assert [cached(engine, prompt, max_tokens=1) for prompt in (a, b, a, c, a, b)] == [0, 0, 29, 0, 29, 0]
    assert engine.prefixes.size == 60 * per_token
    assert [cached(engine, range(400, 500)) for _ in range(2)] == [0, 0]
    assert engine.prefixes.size == 60 * per_token


@pytest.mark.parametrize("prompt", [PROMPT, range(1000, 4000)], ids=["writing", "reading"])
def test_work_stops_when_the_consumer_leaves(start, prompt):
    engine, network = start()

    async def listen():
        async with aclosing(engine.generate(job(prompt, max_tokens=1000))) as runs:
            async for _ in runs:
                pass

    async def leave():
        task = asyncio.create_task(listen())
        while len(network.passes) < 8:
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])
        passes = len(network.passes)
        await asyncio.sleep(0.3)
        assert len(network.passes) <= passes + 1 < 300

    asyncio.run(leave())
    assert len(tokens_of(run(engine, job())[0])) == 6


def test_fault_7_one_jobs_fault_is_its_own(start):
    engine, _ = start()
    good, bad = run(engine, job(max_tokens=20), job((*PROMPT, WatchedNetwork.poison)))
    assert isinstance(bad, GenerationError)
    assert tokens_of(good) == tokens_of(run(engine, job(max_tokens=20))[0])
    assert engine.is_healthy()


def test_closing_fails_open_and_later_jobs(start):
    engine, _ = start()

    async def close_midway():
        async for _ in engine.generate(job(max_tokens=4000)):
            engine.close()

    with pytest.raises(GenerationError, match="stopped"):
        asyncio.run(close_midway())
    assert not engine.is_healthy()
    assert isinstance(run(engine, job())[0], GenerationError)
