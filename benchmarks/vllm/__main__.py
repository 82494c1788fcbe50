"""The figures in docs/deploy.md, on BFCL's `multiple` questions: python -m strictcall.benchmarks.vllm --help"""

import argparse
import asyncio
import json
import statistics
import time
import urllib.request
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from strictcall.benchmarks.bfcl import Question, read_questions
from strictcall.models.conversation import Conversation, Message, Sampling, Tool
from strictcall.models.engine import Job, Run
from strictcall.models.model import Model
from strictcall.models.settings import ModelSettings

CLIENTS, BATCH, MAX_TOKENS = 8, 256, 200


def ask(url: str, question: Question, max_tokens: int = MAX_TOKENS) -> tuple[float, list[str]]:
    """The seconds that a reply takes, and the tools that it calls."""
    body = {
        "messages": [{"role": "user", "content": question.text}],
        "tools": [{"type": "function", "function": each | {"strict": True}} for each in question.functions],
        "tool_choice": "auto",
        "temperature": 0,
        "max_tokens": max_tokens,
    }
    headers = {"content-type": "application/json"}
    started = time.perf_counter()
    with urllib.request.urlopen(
        urllib.request.Request(f"{url}/chat/completions", json.dumps(body).encode(), headers)
    ) as reply:
        (choice,) = json.load(reply)["choices"]
    calls = choice["message"]["tool_calls"] if choice["finish_reason"] == "tool_calls" else []
    return time.perf_counter() - started, [call["function"]["name"] for call in calls]


def compare_servers(questions: list[Question], urls: list[str], clients: int) -> None:
    """The servers take turns on each group of questions. They have seen a question's tools, but not the question."""
    replies: dict[str, list[tuple[float, list[str]]]] = {url: [] for url in urls}
    seconds = dict.fromkeys(urls, 0.0)
    stamp = time.strftime("[%H:%M] ")  # So that no question is cached from an earlier run.
    questions = [replace(each, text=stamp + each.text) for each in questions]
    with ThreadPoolExecutor(clients) as pool:
        for turn, start in enumerate(range(0, len(questions), 3 * clients)):
            group = questions[start : start + 3 * clients]
            for url in urls[:: -1 if turn % 2 else 1]:
                list(pool.map(ask, [url] * len(group), [replace(each, text="Hi") for each in group], [1] * len(group)))
                started = time.perf_counter()
                replies[url] += pool.map(ask, [url] * len(group), group)
                seconds[url] += time.perf_counter() - started
    for url, own in replies.items():
        latencies = [latency for latency, called in own if called]
        right = sum(called == [question.right_tool] for question, (_, called) in zip(questions, own, strict=True))
        print(
            f"{url}: {len(latencies)} of {len(own)} replies call, {right} the right tool alone; "
            f"median {statistics.median(latencies):.2f} s; {len(latencies) / seconds[url]:.3f} calls/s"
        )


def job_for(question: Question, model: Model) -> Job:
    tools = tuple(Tool(each["name"], each["description"], each["parameters"], True) for each in question.functions)
    conversation = Conversation((Message("user", question.text),), tools)
    return model.prepare(conversation, Sampling(temperature=0, max_tokens=MAX_TOKENS)).job


def tokens_of(runs: Iterable[Run]) -> list[int]:
    return [token for run in runs for token in run.tokens]


async def compare_forced_runs(questions: list[Question], model: Model) -> None:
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
    calls = [on for on, _ in pairs if model.family.envelope.markers[0].encode() in b"".join(map(spell, tokens_of(on)))]
    runs = [run for call in calls for run in call]
    tokens, forced = len(tokens_of(runs)), sum(len(run.tokens) > 1 for run in runs)
    print(f"{len(calls)} calls: {tokens} tokens from {len(runs)} steps, {tokens / len(runs):.2f} a step")
    print(f"If scheduling was async, {forced} more steps were discarded: {tokens / (len(runs) + forced):.2f} a step")


async def time_masks(questions: list[Question], model: Model) -> None:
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
    parser = argparse.ArgumentParser(description="`steps` and `masks` start vLLM, and pass it any other flags.")
    parser.add_argument("figure", choices=["latency", "throughput", "steps", "masks"])
    parser.add_argument("wheel", help="from: pip download --no-deps bfcl-eval==2026.3.23")
    parser.add_argument("targets", nargs="+", help="the servers' base URLs or, for `steps` and `masks`, a model")
    parser.add_argument("--first", type=int, default=0, help="the number of the first question")
    parser.add_argument("--questions", type=int, default=100)
    arguments, flags = parser.parse_known_args()
    questions = read_questions(arguments.wheel)[arguments.first :][: arguments.questions]
    if arguments.figure in ("latency", "throughput"):
        compare_servers(questions, arguments.targets, 1 if arguments.figure == "latency" else CLIENTS)
        return
    model = Model.load(arguments.targets[0], ModelSettings(engine="vllm", vllm_flags=tuple(flags), forced_runs="on"))
    try:
        asyncio.run((compare_forced_runs if arguments.figure == "steps" else time_masks)(questions, model))
    finally:
        model.close()


if __name__ == "__main__":
    main()
