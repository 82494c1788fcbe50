"""Figures from inside vLLM, on BFCL's `multiple` questions: python -m strictcall.benchmarks.vllm --help"""

import argparse
import asyncio
import statistics
import time
from collections.abc import Iterable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from strictcall.benchmarks.bfcl import Bfcl
from strictcall.benchmarks.request import Request
from strictcall.models.conversation import Conversation, Message, Sampling, Tool
from strictcall.models.engine import Job, Run
from strictcall.models.model import Model
from strictcall.models.settings import ModelSettings

CLIENTS, BATCH, MAX_TOKENS = 8, 256, 200


def job_for(question: Request, model: Model) -> Job:
    tools = tuple(Tool(each.name, each.description, each.parameters, True) for each in question.functions)
    conversation = Conversation((Message("user", question.messages[-1].content),), tools)
    return model.prepare(conversation, Sampling(temperature=0, max_tokens=MAX_TOKENS)).job


def tokens_of(runs: Iterable[Run]) -> list[int]:
    return [token for run in runs for token in run.tokens]


async def compare_forced_runs(questions: list[Request], model: Model) -> None:
    """Asking for log-probabilities turns forced runs off, and shows how close each difference was."""
    slots = asyncio.Semaphore(CLIENTS)

    async def on_and_off(job: Job) -> list[list[Run]]:
        async with slots:
            scored = replace(job, sampling=replace(job.sampling, top_logprobs=5))
            return [[run async for run in model.engine.generate(each)] for each in (job, scored)]

    pairs = await asyncio.gather(*(on_and_off(job_for(question, model)) for question in questions))
    spell = model.prepare(Conversation((Message("user"),)), Sampling()).spell
    for number, (on, off) in enumerate(pairs):
        ours, theirs = tokens_of(on), tokens_of(off)
        if ours != theirs:
            at = next(at for at, (one, other) in enumerate(zip(ours, theirs, strict=False)) if one != other)
            was_forced = [place > 0 for run in on for place in range(len(run.tokens))][at]
            top = [score for run in off for score in run.scores][at].top
            print(f"Question {number} differs at token {at}, which was {'forced' if was_forced else 'sampled'}")
            print("  on ", list(map(spell, ours[max(at - 4, 0) : at + 8])))
            print("  off", list(map(spell, theirs[max(at - 4, 0) : at + 8])))
            print("  log-probabilities", [(spell(token), round(logprob, 4)) for token, logprob in top])
    print(f"{sum(tokens_of(on) == tokens_of(off) for on, off in pairs)} of {len(pairs)} replies are the same")

    assert model.family
    calls = [on for on, _ in pairs if model.family.markers[0].encode() in b"".join(map(spell, tokens_of(on)))]
    runs = [run for call in calls for run in call]
    tokens, forced = len(tokens_of(runs)), sum(len(run.tokens) > 1 for run in runs)
    print(f"{len(calls)} calls: {tokens} tokens from {len(runs)} steps, {tokens / len(runs):.2f} a step")
    print(f"If scheduling was async, {forced} more steps were discarded: {tokens / (len(runs) + forced):.2f} a step")


async def time_masks(questions: list[Request], model: Model) -> None:
    """What vLLM's scheduler calls at each step, for requests spread over their replies. Each state was met before."""
    from strictcall.models.vllm.guide import Guide
    from strictcall.models.vllm.order import Order
    from strictcall.models.vllm.scheduler import Masker

    async def answer(job: Job) -> tuple[Job, list[int]]:
        return job, tokens_of([run async for run in model.engine.generate(job)])

    replies = await asyncio.gather(*(answer(job_for(question, model)) for question in questions))
    requests: dict[str, Any] = {}
    for number in range(BATCH):
        job, tokens = replies[number % len(replies)]
        guide = Guide(model.compiler.compile(job.grammar), Order(job.grammar, job.sampling))
        guide.take(tokens[: len(tokens) * number // BATCH])
        requests[str(number)] = SimpleNamespace(structured_output_request=SimpleNamespace(grammar=guide))
    config = SimpleNamespace(scheduler_config=SimpleNamespace(max_num_seqs=BATCH), num_speculative_tokens=0)
    masker, ids, times = Masker(config, model.compiler.vocabulary.words), list(requests), []
    for _ in range(1000):
        ids = ids[1:] + ids[:1]  # No request keeps its row.
        started = time.perf_counter()
        masker.grammar_bitmask(requests, ids, {})
        times.append(1000 * (time.perf_counter() - started))
    print(f"{BATCH} masks: median {statistics.median(times):.2f} ms, 99th percentile {sorted(times)[-10]:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description="Starts vLLM, and passes it any other flags.")
    parser.add_argument("figure", choices=["steps", "masks"])
    parser.add_argument("model")
    parser.add_argument("--first", type=int, default=0, help="the number of the first question")
    parser.add_argument("--questions", type=int, default=100)
    arguments, flags = parser.parse_known_args()
    questions = [case.request for case in Bfcl().cases("multiple")[arguments.first :][: arguments.questions]]
    model = Model.load(arguments.model, ModelSettings(engine="vllm", vllm_flags=tuple(flags), forced_runs="on"))
    try:
        asyncio.run((compare_forced_runs if arguments.figure == "steps" else time_masks)(questions, model))
    finally:
        model.close()


if __name__ == "__main__":
    main()
