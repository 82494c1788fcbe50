"""In the embedded engine, a costly request sits out passes, and writes what it would have written alone."""

import asyncio
import math
import threading

import pytest
from jobs import collect, job, run, tokens_of
from tiny import compiler, tiny_engine

from strictcall.grammars import Schema
from strictcall.models.embedded import shares

HEAVY = Schema.of({"type": "array", "items": {"enum": [f"word {n}" for n in range(3000)]}, "minItems": 9})
LONG = range(2000, 3000)


@pytest.mark.parametrize("step", ["mask", "follow"])
def test_others_go_on_while_a_step_through_a_heavy_grammar_lasts(monkeypatch, step):
    grammar, reached, released = compiler().compile(HEAVY), threading.Event(), threading.Event()
    heavy, original = job(grammar=HEAVY, max_tokens=20, top_logprobs=None), getattr(grammar, step)

    def stuck(*arguments):
        reached.set()
        assert released.wait(60)
        return original(*arguments)

    async def beside():
        slow = asyncio.create_task(collect(engine, heavy))
        assert await asyncio.to_thread(reached.wait, 60)
        quick = await collect(engine, job(range(50, 60)))
        assert len(tokens_of(quick)) == 6 and not slow.done()
        released.set()
        return await slow

    with tiny_engine() as (engine, _):
        alone = tokens_of(run(engine, heavy)[0])
        grammar.forget()
        monkeypatch.setattr(grammar, step, stuck)
        assert tokens_of(asyncio.run(beside())) == alone and len(alone) == 20


def test_a_fault_in_such_a_step_ends_only_its_request(monkeypatch):
    (grammar := compiler().compile(HEAVY)).forget()
    monkeypatch.setattr(grammar, "mask", lambda _: 1 / 0)
    with tiny_engine() as (engine, _):
        failed, other = run(engine, job(grammar=HEAVY), job(range(50, 60)))
    assert "the engine failed" in str(failed) and len(tokens_of(other)) == 6
    assert not engine.scheduler.running


@pytest.mark.parametrize(("other", "gives_way"), [(range(50, 60), True), (range(4000, 4900), False)])
def test_a_long_prompt_gives_way_to_short_ones_only(monkeypatch, other, gives_way):
    monkeypatch.setattr(shares, "begin_rest", lambda *_: math.inf)

    async def beside():
        replying = engine.generate(job(other, max_tokens=300))
        await anext(replying)
        return await asyncio.gather(collect(engine, job(LONG)), drain(replying))

    async def drain(runs):
        return [each async for each in runs]

    with tiny_engine(prompt_chunk=100, guesses="off") as (engine, passes):
        long, _ = asyncio.run(beside())
    shared = [feeds for feeds in passes if len(feeds) == 2 and max(map(len, feeds)) > 1]
    assert len(shared) == (1 if gives_way else 10) and len(tokens_of(long)) == 6
