"""The embedded engine on tiny random models of each kind of state, against one plain pass over all the tokens."""

import asyncio
import gc
import random
import weakref
from contextlib import ExitStack, aclosing

import pytest
import torch
from jobs import PROMPT, cached, job, run, tokens_of
from tiny import FLAT, KINDS, POISON, tiny_engine, tiny_model

from strictcall.models.embedded.attention import BLOCK, whole_blocks
from strictcall.models.embedded.flat import best_network
from strictcall.models.embedded.network import Feed
from strictcall.models.embedded.pages import Pages
from strictcall.models.embedded.plain import PlainNetwork
from strictcall.models.errors import GenerationError


@pytest.fixture
def start():
    with ExitStack() as engines:
        yield lambda *args, **settings: engines.enter_context(tiny_engine(*args, **settings))


@pytest.mark.parametrize("kind", KINDS)
def test_chunks_and_reused_prefixes_give_the_logits_of_one_plain_pass(start, kind):
    (engine, passes), model = start(kind), tiny_model(kind)

    def checked(prompt):
        (runs,) = run(engine, job(prompt))
        written = tokens_of(runs)
        with torch.inference_mode():
            logits = model(torch.tensor([prompt + written]), use_cache=False).logits[0, len(prompt) - 1 :]
        expected = logits.log_softmax(-1)[range(6), written].tolist()
        assert [score.logprob for run in runs for score in run.scores] == pytest.approx(expected, abs=1e-3)
        return written, runs[0].cached_tokens

    written, first = checked(PROMPT)
    next_turn, branch = (*PROMPT, *written, 50, 51, 52), (*PROMPT[:20], 60, 61, 62)
    reused = [checked(prompt)[1] for prompt in (PROMPT, next_turn, branch, PROMPT, PROMPT[:1])]
    assert first == 0
    assert reused == ([0] * 5 if kind == "mamba" else [29, 35, 20 * (kind in FLAT), 29, 0])
    assert passes[0] == [list(PROMPT[: None if kind == "mamba" else 8])]


def test_a_model_that_loses_its_state_is_refused():
    class Forgetful(PlainNetwork):
        def forward(self, feeds):
            feeds[0].state = None
            return super().forward(feeds)

    with pytest.raises(ValueError, match="keeps its state"):
        Forgetful(tiny_model("llama"))


def test_a_flat_pass_gives_the_plain_logits_for_any_mix_of_requests():
    flat, plain, rng = best_network(tiny_model("llama")), PlainNetwork(tiny_model("llama")), random.Random(0)
    requests = [([], Feed(())) for _ in range(3)]
    for _ in range(12):
        expected = []
        for tokens, feed in (batch := rng.sample(requests, rng.randint(1, 3))):
            del tokens[max(len(tokens) - rng.randrange(4), 0) :]
            feed.position, feed.tokens = len(tokens), rng.choices(range(flat.width), k=rng.choice((1, 2, 9, 150)))
            tokens += feed.tokens
            columns = (None, torch.tensor(rng.sample(range(flat.width), 5)))
            feed.wanted = [(rng.randrange(len(feed.tokens)), rng.choice(columns)) for _ in range(rng.randrange(3))]
            for index, ids in feed.wanted:
                expected += plain.forward([Feed(tokens[: feed.position + index + 1], wanted=[(-1, ids)])])
        torch.testing.assert_close(flat.forward([feed for _, feed in batch]), expected, atol=2e-3, rtol=0)


def test_pages_give_back_what_they_were_given_and_keep_to_their_cap():
    def memory(tokens):
        """Each token's entry depends on all before it."""
        return torch.tensor([hash(tuple(tokens[: n + 1])) for n in range(whole_blocks(len(tokens)))]).expand(
            1, 2, 1, -1
        )[..., None]

    rng, roomy, tight, kept = random.Random(0), Pages(1 << 30), Pages(16 * 200), [[]]
    known = {()}
    for _ in range(150):
        tokens = rng.choice(kept)[: rng.randrange(5 * BLOCK)] + rng.choices((1, 2), k=rng.randint(1, 3 * BLOCK))
        assert roomy.find("", tokens)[0] == max(n for n in range(len(tokens) + 1) if tuple(tokens[:n]) in known)
        for pages in (roomy, tight):
            length, state = pages.find("", tokens)
            assert not length or torch.equal(state[:, :, :, :length], memory(tokens)[:, :, :, :length])
            pages.keep("", tokens, memory(tokens))
            assert pages.find("another", tokens) == (0, None)
        assert tight.find("", tokens)[0] >= min(len(tokens), 3 * BLOCK) and tight.size <= 16 * 200
        kept.append(tokens)
        known |= {tuple(tokens[:n]) for n in range(len(tokens) + 1)}


@pytest.mark.parametrize("kind", ["llama", "mistral"])
def test_jobs_at_once_give_what_they_give_alone(start, kind):
    jobs = [job(PROMPT[: 5 + 4 * n], temperature=n % 2, seed=n, max_tokens=3 + n) for n in range(7)]
    alone, _ = start(kind, prefix_cache_bytes=0)
    crowded, passes = start(kind, max_running=3)
    assert list(map(tokens_of, run(crowded, *jobs))) == [tokens_of(run(alone, job)[0]) for job in jobs]
    assert max(map(len, passes)) == (3 if kind in FLAT else 1)


def test_a_long_prompt_does_not_hold_up_a_short_one(start):
    engine, passes = start()
    long_prompt = range(2000, 4000)
    run(engine, job(long_prompt), job(PROMPT))
    ends = [token for feeds in passes for tokens in feeds for token in tokens]
    assert ends.index(PROMPT[-1]) < ends.index(long_prompt[-1])


@pytest.mark.parametrize("kind", ["llama", "mistral"])
def test_choices_read_their_prompt_once(start, kind):
    engine, _ = start(kind)
    results = run(engine, *(job(temperature=1, seed=seed) for seed in range(3)))
    assert sorted(runs[0].cached_tokens for runs in results) == [0, 29, 29]


def test_the_prefix_cache_is_capped_and_drops_the_least_recently_used(start):
    per_token = 2 * 2 * 16 * 4  # Layers, keys and values, width, float32.
    engine, _ = start(prefix_cache_bytes=2 * BLOCK * per_token)
    a, b, c = (range(first, first + 30) for first in (100, 200, 300))
    assert [cached(engine, prompt, max_tokens=1) for prompt in (a, b, a, c, a, b)] == [0, 0, 29, 0, 29, 0]
    assert engine.prefix_cache_bytes() == 2 * BLOCK * per_token
    assert [cached(engine, range(400, 600)) for _ in range(2)] == [0, 2 * BLOCK]
    assert engine.prefix_cache_bytes() == 2 * BLOCK * per_token


@pytest.mark.parametrize("prompt", [PROMPT, range(1000, 4000)], ids=["writing", "reading"])
def test_work_stops_when_the_consumer_leaves(start, prompt):
    engine, passes = start()

    async def listen():
        async with aclosing(engine.generate(job(prompt, max_tokens=1000))) as runs:
            async for _ in runs:
                pass

    async def leave():
        task = asyncio.create_task(listen())
        while len(passes) < 8:
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])
        so_far = len(passes)
        await asyncio.sleep(0.3)
        assert len(passes) <= so_far + 1 < 300

    asyncio.run(leave())
    assert len(tokens_of(run(engine, job())[0])) == 6


def test_fault_7_one_jobs_fault_is_its_own(start):
    engine, _ = start()
    good, bad = run(engine, job(max_tokens=20), job((*PROMPT, POISON)))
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


def test_an_ended_request_is_freed_without_the_collector(start):
    engine, _ = start()
    gc.disable()
    try:
        held = weakref.ref(asked := job(PROMPT))
        run(engine, asked)
        del asked
        run(engine, job(PROMPT))  # by whose end the engine's thread has let go of the first
        assert held() is None
    finally:
        gc.enable()
