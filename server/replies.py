"""From a turn's events to a response, for any API. Whole or streamed, generation lasts only while the client stays."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from strictcall.models.errors import BadRequest, GenerationError, PromptTooLong
from strictcall.models.events import CallArguments, Content, Event, Reasoning
from strictcall.server.errors import ApiError
from strictcall.server.jsontext import Json, dump_json
from strictcall.server.visit import Visit, visit_of

logger = logging.getLogger(__name__)
Result = TypeVar("Result")
Item = TypeVar("Item")
ChoiceEvents = AsyncGenerator[tuple[int, Event], None]


def merge_choices(
    visit: Visit, choices: Sequence[AsyncGenerator[Item, None]]
) -> AsyncGenerator[tuple[int, Item], None]:
    """Each event with the index of its choice, as they come. Raises at once if there is no room for the choices."""
    visit.caller.tokens.check()  # Others may have spent them since this request came.
    visit.hold(len(choices))
    return _merged(visit, choices)


async def _merged(
    visit: Visit, choices: Sequence[AsyncGenerator[Item, None]]
) -> AsyncGenerator[tuple[int, Item], None]:
    """One choice failing stops them all, as an `ApiError`, even while the reader is not reading."""
    # Unbounded, so that a slow reader never holds the engine. The limits on tokens and time bound what can pile up.
    backlogs: list[list[Item]] = [[] for _ in choices]
    has_news, writing = asyncio.Event(), len(choices)

    async def forward(index: int) -> None:
        nonlocal writing
        try:
            async with aclosing(choices[index]) as events:
                async for event in events:
                    backlogs[index].append(event)
                    if visit.is_streamed:
                        has_news.set()
            writing -= 1
            has_news.set()
        except Exception as error:
            visit.stop(failure(error))

    def stop() -> None:
        has_news.set()
        for task in tasks:
            task.cancel()

    if visit.error:
        raise visit.error
    tasks, visit.on_stop = [asyncio.create_task(forward(index)) for index in range(len(choices))], stop
    try:
        while writing or any(backlogs):
            await has_news.wait()
            has_news.clear()
            error = visit.error if writing else None
            news, backlogs = backlogs, [[] for _ in choices]
            for index, events in enumerate(news):
                for event in with_texts_joined(events):
                    yield index, event
            if error:
                raise error
    finally:
        visit.on_stop = None
        await cancel(tasks)


def with_texts_joined(events: list[Any]) -> Iterator[Any]:
    """Pieces of one text that have come together go out together, as each event costs a frame."""
    for kind, group in groupby(events, type):
        if len(run := list(group)) > 1 and kind in (Reasoning, Content, CallArguments):
            run = [replace(run[0], text="".join([event.text for event in run]))]
        yield from run


def failure(error: Exception) -> ApiError:
    """What a client is told of any error. An API that can say where in its request the fault lies does that itself."""
    match error:
        case ApiError():
            return error
        case PromptTooLong():
            return ApiError(str(error), code="context_length_exceeded")
        case BadRequest():
            return ApiError(str(error), code="invalid_value")
        case GenerationError():
            logger.warning("A generation failed: %r", error)
            return ApiError(str(error), status=500, code="generation_failed")
    logger.error("A generation crashed", exc_info=error)
    return internal_error()


def internal_error(headers: Mapping[str, str] | None = None) -> ApiError:
    return ApiError("The server failed. Its log has the cause.", status=500, code="internal_error", headers=headers)


async def while_connected(receive: Receive, work: Coroutine[Any, Any, Result]) -> Result:
    """The result of `work`, which is cancelled, with `ClientDisconnect` raised, if the client leaves first."""

    async def cancel_on_leaving() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        patience.reschedule(0)

    try:
        async with asyncio.timeout(None) as patience:
            watching = asyncio.create_task(cancel_on_leaving())
            try:
                return await work
            finally:
                watching.cancel()
    except TimeoutError:
        if patience.expired():
            raise ClientDisconnect from None
        raise


async def cancel(tasks: Sequence[asyncio.Task[Any]]) -> None:
    if running := [task for task in tasks if task.cancel()]:
        await asyncio.gather(*running, return_exceptions=True)


async def whole_reply(request: Request, folding: Coroutine[Any, Any, Any]) -> Response:
    visit_of(request).is_streamed = False
    return json_response(await while_connected(request.receive, folding))


class EventStream(StreamingResponse):
    """Server-sent events. After each `quiet_seconds` of silence comes `keep_alive()`, which must suit the API's SDKs.

    Starlette's own response would leave the generator open until it is collected.
    """

    def __init__(
        self,
        frames: AsyncGenerator[str, None],
        quiet_seconds: float,
        keep_alive: Callable[[], str] = lambda: ":\n\n",
        media_type: str = "text/event-stream",
    ) -> None:
        headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(frames, media_type=media_type, headers=headers)
        self.frames, self.quiet_seconds, self.keep_alive = frames, quiet_seconds, keep_alive
        self.last_sent, self.sending = time.monotonic(), asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            async with aclosing(self.frames):
                await while_connected(receive, self.send_frames(send))

    async def send_frames(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        keeping_alive = asyncio.create_task(self.send_keep_alives(send))
        try:
            async for frame in self.frames:
                await self.send_frame(send, frame)
        finally:
            await cancel([keeping_alive])
        await send({"type": "http.response.body"})

    async def send_keep_alives(self, send: Send) -> None:
        while True:
            await asyncio.sleep(self.last_sent + self.quiet_seconds - time.monotonic())
            if self.sending.locked():  # The reader is slow. A numbered keep-alive could go out of turn.
                self.last_sent = time.monotonic()
            elif time.monotonic() >= self.last_sent + self.quiet_seconds:
                await self.send_frame(send, self.keep_alive())

    async def send_frame(self, send: Send, frame: str) -> None:
        async with self.sending:
            await send({"type": "http.response.body", "body": frame.encode(), "more_body": True})
            self.last_sent = time.monotonic()


async def or_error(objects: AsyncGenerator[Json, None], body: Callable[[ApiError], Json]) -> AsyncGenerator[Json, None]:
    """A stream's 200 has gone, so its error is its last object."""
    try:
        async with aclosing(objects):
            async for each in objects:
                yield each
    except ApiError as error:
        yield body(error)


def data_frame(data: Json) -> str:
    return f"data: {dump_json(data)}\n\n"


def named_frame(event: Json) -> str:
    return f"event: {event['type']}\n{data_frame(event)}"


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dump_json(body), status, headers, "application/json")
