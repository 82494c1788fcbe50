"""Jobs given straight to an engine."""

import asyncio

from strictcall.grammars import FreeText, Schema
from strictcall.models.conversation import Sampling
from strictcall.models.engine import Job

PROMPT = tuple(range(1000, 1030))
ANY_TEXT = FreeText()

# Only a guard knows that the one string which the pattern allows is not JSON.
DEAD_END = Schema.of(
    {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "string",
        "pattern": "^a$",
        "contentMediaType": "application/json",
    }
)


def job(prompt=PROMPT, salt="", grammar=ANY_TEXT, **sampling):
    defaults = {"temperature": 0, "max_tokens": 6, "top_logprobs": 0, "ignore_eos": True}
    return Job(tuple(prompt), grammar, Sampling(**defaults | sampling), salt)


async def collect(engine, job):
    return [run async for run in engine.generate(job)]


def run(engine, *jobs):
    """For each job, its runs or its error."""

    async def together():
        return await asyncio.gather(*(collect(engine, job) for job in jobs), return_exceptions=True)

    return asyncio.run(together())


def tokens_of(runs):
    return tuple(token for run in runs for token in run.tokens)


def cached(engine, *args, **options):
    return run(engine, job(*args, **options))[0][0].cached_tokens
