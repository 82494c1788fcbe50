"""Which requests are sent, in which order. All are known before the first goes, so their cost can be stated."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from strictcall.benchmarks.latency.workloads import Task, Workload
from strictcall.benchmarks.request import Message, Request

NEW, SEEN = "never seen", "seen before"
USUAL_COUNT = 20


class Load(NamedTuple):
    """A number of clients, or else of arrivals a second."""

    clients: int = 0
    rate: float = 0

    def __str__(self) -> str:
        return f"{self.rate:g}/s" if self.rate else f"{self.clients} client{'s' * (self.clients > 1)}"

    @property
    def turn_size(self) -> int:
        """Long enough for a queue to form, and short enough that all targets meet the same weather."""
        return max(round(30 * self.rate), 1) if self.rate else 1 if self.clients == 1 else 4 * self.clients


class Group(NamedTuple):
    """Requests whose times are reported together."""

    workload: str
    schemas: str
    load: Load


@dataclass(frozen=True)
class Turn:
    """What one target gets before the next has its turn."""

    group: Group
    primers: list[Request]  # Untimed: they show a server the tools.
    tasks: dict[int, Task]
    arrivals: list[float]  # Seconds into the turn, when the load is a rate.

    @property
    def requests(self) -> list[Request]:
        return [*self.primers, *(request for task in self.tasks.values() for request in task)]


@dataclass(frozen=True)
class Plan:
    workloads: list[Workload]
    schemas: list[str]
    loads: list[Load]
    count: int | None
    max_tokens: int
    seed: int = 0
    skip: int = 0
    turn_size: int | None = None

    def turns(self, salt: str) -> list[Turn]:
        """Another salt gives the same questions, with tools that no server has seen."""
        return [
            turn
            for workload in self.workloads
            for load in self.loads
            for schemas in self.schemas
            for turn in self.turns_of(Group(workload.name, schemas, load), workload, salt)
        ]

    def turns_of(self, group: Group, workload: Workload, salt: str) -> Iterator[Turn]:
        order = random.Random(self.seed).sample(workload.tasks, len(workload.tasks))
        size, clock, primed = self.turn_size or group.load.turn_size, random.Random(self.seed), set()
        count = max(USUAL_COUNT, group.load.turn_size) if self.count is None else self.count
        for first in range(0, count, size):
            tasks, primers = {}, []
            for number in range(first, min(first + size, count)):
                # The two kinds take alternate tasks. When those run out, another stamp keeps the questions new.
                lap, place = divmod(self.skip + 2 * number + (group.schemas == SEEN), len(order))
                stamp = random.Random(f"{salt} {group} {lap if group.schemas == SEEN else number}").randrange(10**6)
                task = order[place] if group.schemas == SEEN else order[place][:1]
                tasks[number] = [self.stamped(each, f"{stamp:06}", workload.shares_schemas) for each in task]
                for primer in map(primer_for, tasks[number] if group.schemas == SEEN else []):
                    if (text := primer.model_dump_json()) not in primed:
                        primed.add(text)
                        primers.append(primer)
            gaps = (clock.expovariate(group.load.rate) for _ in tasks) if group.load.rate else ()
            yield Turn(group, primers, tasks, list(accumulate(gaps)))

    def stamped(self, request: Request, stamp: str, in_schemas: bool) -> Request:
        """Misses caches of prompts and of grammars, and leaves the same replies valid."""
        request = request.model_copy(update={"max_tokens": request.max_tokens or self.max_tokens}, deep=True)
        if request.functions:
            request.functions[0].description = f"[{stamp}] {request.functions[0].description}"
        else:
            request.messages[0].content = f"[{stamp}] {request.messages[0].content}"
        schemas = [function.parameters for function in request.functions]
        schemas += [request.format.definition] if request.format else []
        for schema in schemas if in_schemas else []:  # Not a description, which a cache may leave out of its key.
            schema["$defs"] = schema.get("$defs", {}) | {f"s{stamp}": {"type": "string"}}
        return request


def primer_for(request: Request) -> Request:
    messages = [*(message for message in request.messages if message.instructs), Message(role="user", content="Hi")]
    return request.model_copy(update={"messages": messages, "max_tokens": 1})
