"""Tokens a pass, and workloads that the engine was not tuned on: python -m strictcall.benchmarks.engine --help"""

import argparse
import asyncio
import json
import random
from pathlib import Path

from strictcall.benchmarks.latency.workloads import BFCL, CITIES, PEOPLE, RECORDS, load_workload, tool
from strictcall.benchmarks.request import Call, Message, PastCall, Request, ask
from strictcall.benchmarks.schemas import TEXT, WHOLE
from strictcall.benchmarks.vllm.__main__ import job_for, tokens_of
from strictcall.models.engine import Job, Run
from strictcall.models.model import Model
from strictcall.models.settings import ModelSettings


def count_passes(model: Model, bfcl: Path | None) -> None:
    """The half of the questions that `bench latency --skip 100` reports on. A pass gives a request one run."""
    questions = [task[0] for task in random.Random(0).sample(load_workload(BFCL, bfcl).tasks, 200)[100:150]]
    replies = [asyncio.run(_runs(model, job_for(question, model))) for question in questions]
    assert model.family
    spell, marker = model.compiler.vocabulary.tokens.__getitem__, model.family.markers[0].encode()
    calls = [runs for runs in replies if marker in b"".join(map(spell, tokens_of(runs)))]
    tokens, passes = sum(len(tokens_of(runs)) for runs in calls), sum(map(len, calls))
    print(f"{len(calls)} calls: {tokens} tokens from {passes} passes, {tokens / passes:.2f} a pass")


async def _runs(model: Model, job: Job) -> list[Run]:
    return [run async for run in model.engine.generate(job)]


def hundred_tools(city: str, person: str, number: int) -> list[Request]:
    verbs = ("assign", "archive", "approve", "reject", "print", "share", "lock", "unlock", "copy", "export")
    tools = [tool(f"{verb}_{kind}", f"{verb} one {kind}.", id=WHOLE, person=TEXT) for verb in verbs for kind in RECORDS]
    return [ask(f"Please {verbs[number % 10]} {RECORDS[number % 7]} {number} for {person}.", tools)]


def thirty_turns(city: str, person: str, number: int) -> list[Request]:
    turns = [ask(f"Assign ticket 100 to {person}.", [tool("assign", "Assign a ticket.", ticket=WHOLE, owner=TEXT)])]
    for ticket, owner in zip(range(100, 129), [person, *PEOPLE * 4], strict=False):
        arguments = json.dumps({"ticket": ticket, "owner": owner})
        call = PastCall(id=f"call{ticket:05}", function=Call(name="assign", arguments=arguments))
        news = [
            Message(role="assistant", tool_calls=[call]),
            Message(role="tool", tool_call_id=call.id, content='{"assigned": true}'),
            Message(role="user", content=f"Assign ticket {ticket + 1} to {PEOPLE[(ticket - 100) % len(PEOPLE)]}."),
        ]
        turns.append(turns[-1].model_copy(update={"messages": turns[-1].messages + news}))
    return turns


def long_string(city: str, person: str, number: int) -> list[Request]:
    note = (
        f"Dear {person}, the {city} office will be closed for {number} days while the roof is mended. Please take your "
        "laptop home, forward your phone, and tell your customers that parcels go to the depot by the station in the "
        "meantime. The canteen will serve lunch from a van in the car park. If you need a desk, book one in the annex "
        "before Friday, as there are only twelve. We are sorry for the trouble, and will write again when we know more."
    )
    return [ask(f"Save this note, word for word: {note}", [tool("save_note", "Save a note.", text=TEXT)])]


def chat(city: str, person: str, number: int) -> list[Request]:
    return [ask(f"Write {person} a long letter about a week in {city}.", [], max_tokens=64)]


def write_workloads(folder: Path) -> None:
    for workload in (hundred_tools, thirty_turns, long_string, chat):
        tasks = map(workload, CITIES * 2, PEOPLE * 3, range(18, 38))
        lines = (json.dumps([request.model_dump(exclude_none=True) for request in task]) + "\n" for task in tasks)
        (folder / f"{workload.__name__}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["passes", "workloads"], help="count passes, or write four workload files here")
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--bfcl", type=Path, help="BFCL's wheel")
    options = parser.parse_args()
    if options.job == "workloads":
        write_workloads(Path())
    else:
        count_passes(Model.load(options.model, ModelSettings(engine="embedded")), options.bfcl)
