"""The run: a warm-up, then the targets take turns."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from time import perf_counter

from strictcall.benchmarks.connection import Connection
from strictcall.benchmarks.latency.plan import Group, Turn
from strictcall.benchmarks.reply import Reply
from strictcall.benchmarks.report.terminal import progress, say
from strictcall.benchmarks.session import share_out


@dataclass(frozen=True)
class Sample:
    target: str
    group: Group
    task: int
    step: int
    reply: Reply
    gap: float  # Seconds since the turn's last reply, or its start. They add up to the time that the target had.


@dataclass
class Run:
    """`warm_ups` and `turns` have a list for each target, all of one length."""

    warm_ups: list[list[Turn]]
    turns: list[list[Turn]]
    samples: list[Sample] = field(default_factory=list)
    round_trips: dict[str, float | None] = field(default_factory=dict)

    async def measure(self, connections: list[Connection]) -> None:
        with progress(sum(len(turn.requests) for turns in self.warm_ups + self.turns for turn in turns)) as advance:
            for connection, turns in zip(connections, self.warm_ups, strict=True):
                self.round_trips[connection.target.name] = await connection.round_trip()
                replies: list[Sample] = []
                for turn in turns:
                    await take_turn(connection, turn, replies, advance)
                if replies and (last := replies[-1].reply).outcome not in ("valid", "text"):
                    say(f"{connection.target.name}, while warming up: {last.outcome}. {last.detail}")
            for number, turns_of_all in enumerate(zip(*self.turns, strict=True)):
                pairs = list(zip(connections, turns_of_all, strict=True))
                first = number % len(pairs)  # No target always goes first.
                for connection, turn in pairs[first:] + pairs[:first]:
                    await take_turn(connection, turn, self.samples, advance)


async def take_turn(connection: Connection, turn: Turn, samples: list[Sample], advance: Callable[[], None]) -> None:
    for primer in turn.primers:
        await connection.send(primer)
        advance()
    started = last_reply = perf_counter()

    async def do(number: int, arrival: float | None) -> None:
        nonlocal last_reply
        # A late start is the target's time too: else a server that held the client up would look faster for it.
        due = None if arrival is None else started + arrival
        while due and due > perf_counter():
            await asyncio.sleep(due - perf_counter())
        for step, request in enumerate(turn.tasks[number]):
            reply = await connection.send(request, None if step else due)
            ended = reply.due + reply.end
            samples.append(Sample(connection.target.name, turn.group, number, step, reply, ended - last_reply))
            last_reply = ended
            advance()

    jobs = [partial(do, number, arrival) for number, arrival in zip_longest(turn.tasks, turn.arrivals)]
    await share_out(jobs, turn.group.load.clients or len(jobs))
