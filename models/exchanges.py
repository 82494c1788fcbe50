"""Ties each result to its call. Most formats print no ids, so only its position says which call a result answers."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from strictcall.models.conversation import Message


@dataclass(frozen=True)
class Exchange:
    """A message with the results of its calls, each with its call's place. A result with no call stands alone."""

    message: Message
    results: tuple[tuple[int, Message], ...] = ()


def exchanges_of(messages: Sequence[Message], one_call_each: bool) -> Iterator[Exchange]:
    exchanges: list[Exchange] = []
    for role, group in groupby(messages, lambda message: message.role):
        run = list(group)
        if role == "tool" and exchanges:
            exchanges += _answered(exchanges.pop().message, run)
        elif any(message.calls for message in run):
            exchanges.append(Exchange(_joined(run)))
        else:
            exchanges += map(Exchange, run)
    for exchange in exchanges:
        yield from _split(exchange) if one_call_each and exchange.message.calls else (exchange,)


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


def _joined(run: list[Message]) -> Message:
    """Some clients send one turn as several messages."""
    if len(run) == 1 and run[0].role == "assistant":
        return run[0]
    content, reasoning = paragraphs(*(m.content for m in run)), paragraphs(*(m.reasoning for m in run))
    return Message("assistant", content, reasoning, tuple(call for message in run for call in message.calls))


def _answered(message: Message, results: list[Message]) -> list[Exchange]:
    """A result whose id is unknown takes the first call that is left."""
    if [call.id for call in message.calls] == [result.call_id for result in results]:  # The usual case.
        return [Exchange(message, tuple(enumerate(results)))]
    places: dict[str, deque[int]] = defaultdict(deque)
    for place, call in enumerate(message.calls):
        places[call.id].append(place)
    tied, unknown = {}, []
    for result in results:
        if places[result.call_id]:
            tied[places[result.call_id].popleft()] = result
        else:
            unknown.append(result)
    left = [place for place in range(len(message.calls)) if place not in tied]
    tied |= zip(left, unknown, strict=False)
    return [Exchange(message, tuple(sorted(tied.items()))), *map(Exchange, unknown[len(left) :])]


def _split(exchange: Exchange) -> Iterator[Exchange]:
    results = dict(exchange.results)
    for place, call in enumerate(exchange.message.calls):
        message = replace(exchange.message if place == 0 else Message("assistant"), calls=(call,))
        yield Exchange(message, ((0, results[place]),) if place in results else ())
