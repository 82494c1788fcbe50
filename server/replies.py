"""From a turn's events to a response, for any API. Whole or streamed, generation lasts only while the client stays."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Coroutine, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from strictcall.models.errors import GenerationError
from strictcall.models.events import Event, Finish
from strictcall.server.errors import ApiError
from strictcall.server.jsontext import dump_json

logger = logging.getLogger(__name__)
Result = TypeVar("Result")
ChoiceEvents = AsyncGenerator[tuple[int, Event], None]


async def merge_choices(choices: Sequence[AsyncGenerator[Event, None]]) -> ChoiceEvents:
    """Each event with the index of its choice, as they come. One choice failing stops them all, as an `ApiError`."""
    # Unbounded, so that a slow reader never holds the engine. The token limit bounds what can pile up.
    queue: asyncio.Queue[tuple[int, Event] | Exception] = asyncio.Queue()

    async def forward(index: int) -> None:
        try:
            async with aclosing(choices[index]) as events:
                async for event in events:
                    queue.put_nowait((index, event))
        except Exception as error:
            queue.put_nowait(error)

    tasks = [asyncio.create_task(forward(index)) for index in range(len(choices))]
    unfinished = len(choices)
    try:
        while unfinished:
            item = await queue.get()
            if isinstance(item, Exception):
                raise failure(item) from item
            unfinished -= isinstance(item[1], Finish)
            yield item
    finally:
        await cancel(tasks)


def failure(error: Exception) -> ApiError:
    if isinstance(error, GenerationError):
        logger.warning("A generation failed: %r", error)
        return ApiError(str(error), status=500, code="generation_failed")
    logger.error("A generation crashed", exc_info=error)
    return internal_error()


def internal_error(headers: Mapping[str, str] | None = None) -> ApiError:
    return ApiError("The server failed. Its log has the cause.", status=500, code="internal_error", headers=headers)


async def while_connected(receive: Receive, work: Coroutine[Any, Any, Result]) -> Result:
    """The result of `work`, which is cancelled, with `ClientDisconnect` raised, if the client leaves first."""

    async def client_leaves() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working, leaving = asyncio.create_task(work), asyncio.create_task(client_leaves())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel([working, leaving])
    if working.cancelled():
        raise ClientDisconnect
    return working.result()


async def cancel(tasks: Sequence[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class EventStream(StreamingResponse):
    """Server-sent events. Starlette's own response would leave the generator open until it is collected."""

    def __init__(self, frames: AsyncGenerator[str, None]) -> None:
        headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(frames, media_type="text/event-stream", headers=headers)
        self.frames = frames

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            async with aclosing(self.frames):
                await while_connected(receive, self.stream_response(send))


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dump_json(body), status, headers, "application/json")
