"""The server's own time for a request through each API, beside Chat in the same run, and what its guards add.

python -m strictcall.benchmarks.overhead [--rounds N]

The engine plays one call, a token at a time, with no weights and no masks. All else is the real server on loopback.
"""

import argparse
import asyncio
import gc
import json
import logging
import os
import threading
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from importlib import import_module
from itertools import count, product
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time, thread_time
from typing import Any
from unittest.mock import patch

import httpx2

from strictcall.benchmarks.latency.workloads import TEXT, WHOLE, one_of, tool
from strictcall.benchmarks.reply import Reply
from strictcall.benchmarks.request import Call, Message, PastCall, Request, ask
from strictcall.benchmarks.targets import Target
from strictcall.models.engine import Job, Run
from strictcall.models.model import Model
from strictcall.models.prompt import Prompter
from strictcall.models.settings import ModelSettings
from strictcall.models.tokenizer import load_tokenizer, new_compiler
from strictcall.server.access.keys import digest_of
from strictcall.server.connections import listen
from strictcall.server.records.metrics import Metrics
from strictcall.server.serve import create_server
from strictcall.server.settings import Settings
from strictcall.server.store.store import Store

TOKENIZER = "ibm-granite/granite-4.0-350m"
ARGUMENTS = '{"query": "late parcels in Lisbon", "limit": 10, "order": "newest"}'
SCRIPT = f'<tool_call>\n{{"name": "search_0", "arguments": {ARGUMENTS}}}\n</tool_call>'
SIZES = [(10, 0), *product((1, 100), (2, 200))]  # tools, and earlier turns of a call and its result
APIS = ["chat", "responses", "anthropic", "gemini", "stored"]
KEY = "sk-benchmark"
NEWS = "NEWS"  # Replaced in each request, so that the end of the prompt is never known.


@dataclass
class PlayingEngine:
    tokens: list[int]
    context_length: int = 131_072

    async def generate(self, job: Job) -> AsyncGenerator[Run, None]:
        for token in self.tokens:
            await asyncio.sleep(0)
            yield Run((token,))

    def is_healthy(self) -> bool:
        return True

    def close(self) -> None:
        pass


@contextmanager
def playing_server(**settings: Any) -> Iterator[int]:
    """Yields its port."""
    tokenizer, options = load_tokenizer(TOKENIZER), ModelSettings()
    prompter = Prompter(tokenizer, TOKENIZER)
    compiler = new_compiler(tokenizer, prompter, None, len(tokenizer), options)
    engine = PlayingEngine([*tokenizer.encode(SCRIPT, add_special_tokens=False), tokenizer.eos_token_id])
    model = Model(TOKENIZER, prompter, compiler.vocabulary, compiler, engine, options)
    chosen = Settings(**settings)
    with listen("127.0.0.1", 0) as listener:
        server = create_server(model, chosen, Store.open(chosen))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def all_guards(folder: str) -> dict[str, Any]:
    """A hundred keys with limits, a policy with rules for every tool, and the audit log."""
    key = {"requests_per_minute": 10**9, "tokens_per_minute": 10**9, "max_concurrent": 8, "policy": "careful"}
    policy = {
        "denied_tools": ["delete_*"],
        "arguments": {"search_*": {"properties": {"limit": {"type": "integer", "maximum": 50}}}},
        "one_at_a_time": ["search_1"],
        "untrusted_tools": ["search_2"],
        "withdrawn_tools": ["search_3"],
        "max_tool_turns": 1000,
    }
    return {
        "keys": {f"team-{i}": key | {"sha256": digest_of(f"{KEY}{i or ''}").hex()} for i in range(100)},
        "policies": {"careful": policy},
        "audit_log": f"{folder}/audit.jsonl",
        "audit_secret_file": f"{folder}/audit.secret",
    }


def agent_request(tools: int, turns: int) -> Request:
    about = "Search the records of office {} by their text."
    functions = [
        tool(f"search_{i}", about.format(i), query=TEXT, limit=WHOLE, order=one_of("newest", "oldest"))
        for i in range(tools)
    ]
    request = ask("Find the late parcels." + ("" if turns else f" {NEWS}"), functions, max_tokens=100)
    for turn in range(turns):
        call = PastCall(id=f"call_{turn}", function=Call(name="search_0", arguments=ARGUMENTS))
        result = f"Parcel {NEWS if turn == turns - 1 else turn} left the depot on Monday, and is two days late."
        request.messages += [
            Message(role="assistant", tool_calls=[call]),
            Message(role="tool", tool_call_id=call.id, content=result),
        ]
    return request


async def as_its_sdk_sends_it(request: Request, api: str, port: int) -> httpx2.Request:
    """The SDKs take longer than the server, so only their bytes are timed."""
    sent = []

    async def note(wire: httpx2.Request) -> None:
        sent.append(wire)

    options = {"api": "responses", "extra": '{"store": true}'} if api == "stored" else {"api": api}
    target, reply = Target.model_validate({"url": f"http://127.0.0.1:{port}/v1", "model": "any"} | options), Reply()
    async with httpx2.AsyncClient(event_hooks={"request": [note]}, trust_env=False, timeout=None) as http:
        await (
            import_module(f"strictcall.benchmarks.apis.{target.api}").Client(target, "any", http).stream(request, reply)
        )
    reply.judge(request)
    if reply.outcome != "valid":
        raise RuntimeError(f"{api} gave no valid call: {reply.detail}")
    return sent[0]


def path_and_body(wire: httpx2.Request, stream: bool) -> tuple[str, str]:
    path, body = wire.url.raw_path.decode(), json.loads(wire.content)
    if not stream:
        path = path.replace(":streamGenerateContent?alt=sse", ":generateContent")
        body = {field: value for field, value in body.items() if field not in ("stream", "stream_options")}
    return path, json.dumps(body)


def time_request(connection: HTTPConnection, path: str, body: bytes) -> tuple[float, float]:
    """Seconds until the reply has been read, and CPU seconds of all threads but this one, which is the client."""
    started, used = perf_counter(), process_time() - thread_time()
    connection.request("POST", path, body, {"content-type": "application/json", "x-api-key": KEY})
    reply = (response := connection.getresponse()).read()
    times = perf_counter() - started, process_time() - thread_time() - used
    if response.status != 200 or b'"error":{' in reply:
        raise RuntimeError(f"{path} failed: {reply[-500:]!r}")
    return times


def measure(port: int, rounds: int, apis: list[str]) -> Iterator[str]:
    numbers = count()
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for tools, turns in SIZES:
            wires = {api: asyncio.run(as_its_sdk_sends_it(agent_request(tools, turns), api, port)) for api in apis}
            gc.freeze()  # as the server does
            for stream in (False, True):
                requests, times = {api: path_and_body(wire, stream) for api, wire in wires.items()}, defaultdict(list)
                for _, (api, (path, body)) in product(range(rounds), requests.items()):
                    times[api].append(time_request(connection, path, body.replace(NEWS, str(next(numbers))).encode()))
                for clock, name in enumerate(("elapsed", "CPU")):
                    chat, *others = (median(pair[clock] for pair in times[api]) for api in apis)
                    ratios = " | ".join(f"{other / chat:.2f}" for other in others)
                    mode = "streamed" if stream else "whole"
                    yield f"| {tools} | {turns} | {mode} | {name} | {chat * 1000:.2f} | {ratios} |"


def measure_guards(plain: int, guarded: int, rounds: int) -> Iterator[str]:
    """Metrics cannot be turned off, so their counting is taken out of the plain server's requests here."""
    without_metrics = patch.multiple(Metrics, count_request=lambda *_: None, count_call=lambda *_: None)
    with closing(HTTPConnection("127.0.0.1", plain)) as one, closing(HTTPConnection("127.0.0.1", guarded)) as other:
        for tools, turns in SIZES:
            wire = asyncio.run(as_its_sdk_sends_it(agent_request(tools, turns), "chat", plain))
            (path, body), pairs = path_and_body(wire, stream=False), []
            for number in range(rounds):
                sent = body.replace(NEWS, f"{number} g").encode()
                with without_metrics:
                    before = time_request(one, path, sent)[1]
                pairs.append((before, time_request(other, path, sent)[1] - before))
            usual, added = (median(times) * 1000 for times in zip(*pairs, strict=True))
            yield f"| {tools} | {turns} | {usual:.2f} | {added:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=100, help="requests through each API, for each row")
    rounds = parser.parse_args().rounds
    logging.basicConfig(filename=os.devnull)  # The access log is written, as it is in use.
    print(f"| Tools | Turns | Reply | Clock | chat, ms | {' | '.join(APIS[1:])} |\n{'|---' * (4 + len(APIS))}|")
    with TemporaryDirectory() as folder, playing_server(store=f"{folder}/responses.sqlite") as port:
        for row in measure(port, rounds, APIS):
            print(row, flush=True)
        print("\n| Tools | Turns | Plain, CPU ms | Added by keys, policy, audit and metrics |\n|---|---|---|---|")
        with playing_server(store="off", **all_guards(folder)) as guarded:
            for row in measure_guards(port, guarded, rounds):
                print(row, flush=True)


if __name__ == "__main__":
    main()
