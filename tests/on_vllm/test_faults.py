"""One request's trouble inside vLLM is its own."""

import asyncio
import json
from contextlib import aclosing

import pytest
from jobs import collect, job, run, tokens_of
from vllm_serving import BROKEN_MASK, FINISH_COMPILE, FLAGS, REPORT, SLOW_COMPILE

from strictcall.grammars import Schema
from strictcall.models.errors import EngineFault, GenerationError


async def report(engine):
    with pytest.raises(GenerationError) as error:
        await collect(engine, job(grammar=REPORT))
    return json.loads(str(error.value))


def test_the_scheduler_is_of_the_kind_asked_for(granite):
    assert asyncio.run(report(granite.engine))["async"] == ("--async-scheduling" in FLAGS)


@pytest.mark.parametrize(
    "bad",
    [job(grammar=Schema.of({"$ref": "#/nowhere"})), job(grammar=BROKEN_MASK), job(temperature=3)],
    ids=["compile", "mask", "refused by vLLM"],
)
def test_a_fault_fails_its_request_alone(granite, bad):
    before, failed, after = run(granite.engine, job(), bad, job())
    assert isinstance(failed, GenerationError) and str(failed) == str(EngineFault())
    assert tokens_of(before) == tokens_of(after) and len(tokens_of(after)) == 6
    assert granite.is_healthy()


def test_slow_compiles_hold_up_no_one(granite):
    async def overtake():
        slow = [asyncio.create_task(collect(granite.engine, job(grammar=SLOW_COMPILE))) for _ in range(3)]
        await asyncio.sleep(0.3)
        assert len(tokens_of(await collect(granite.engine, job()))) == 6
        assert not any(task.done() for task in slow)
        await asyncio.gather(collect(granite.engine, job(grammar=FINISH_COMPILE)), *slow)

    asyncio.run(overtake())


def test_a_client_that_leaves_frees_its_blocks(granite):
    async def leave():
        async with aclosing(granite.engine.generate(job(max_tokens=4000))) as runs:
            await anext(runs)
            assert (await report(granite.engine))["usage"] > 0
        usages = [(await report(granite.engine))["usage"] for _ in range(3)]
        assert usages[-1] == 0

    asyncio.run(leave())
