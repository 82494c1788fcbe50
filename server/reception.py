"""The two middlewares that every request passes, on any route there is or will be, before its body is read."""

import asyncio
from collections.abc import Callable

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from strictcall.server.access.allowance import Places, too_many
from strictcall.server.access.callers import Callers
from strictcall.server.errors import ApiError
from strictcall.server.limits import Limits
from strictcall.server.vendors import api_of, error_response
from strictcall.server.visit import Visit, request_id, visit_of

UNCOUNTED_PATHS = ("/health", "/metrics")  # They matter most when the server is full.
ID_HEADERS = ("x-request-id", "request-id")  # OpenAI's SDKs read the first, and Anthropic's the second.


class Reception:
    """Gives a request its id and its time, and at its end frees what it held and has it recorded."""

    def __init__(self, app: ASGIApp, limits: Limits, record: Callable[[Visit, Scope], None]) -> None:
        self._app, self._limits, self._record = app, limits, record
        self._visits: set[Visit] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        visit = scope["visit"] = Visit(api_of(scope))
        request_id.set(visit.id)

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                visit.status = message["status"]
                message["headers"] = [*message["headers"], *((name.encode(), visit.id.encode()) for name in ID_HEADERS)]
            await send(message)

        self._visits.add(visit)
        timer = asyncio.get_running_loop().call_later(self._limits.max_request_seconds, self._time_is_up, visit)
        try:
            await self._app(scope, self._while_sending(receive, visit), send_with_id)
        finally:
            timer.cancel()
            self._visits.remove(visit)
            visit.at_end.close()
            self._record(visit, scope)

    def stop_all(self) -> None:
        for visit in self._visits:
            visit.stop(ApiError("The server stopped before the reply was finished.", status=503, code="shutting_down"))

    def _time_is_up(self, visit: Visit) -> None:
        message = f"The request took longer than {self._limits.max_request_seconds:g} s (--max-request-seconds)."
        is_waiting = visit.sampling is not None and visit.first_token_seconds is None
        visit.stop(too_many(message, "server_busy") if is_waiting else ApiError(message, code="limit_exceeded"))

    def _while_sending(self, receive: Receive, visit: Visit) -> Receive:
        """Gives up on a body that stalls, or that is still coming when the request is stopped."""
        seconds, has_more = self._limits.max_stall_seconds, True

        async def receive_in_time() -> Message:
            nonlocal has_more
            if not has_more:
                return await receive()
            try:
                async with asyncio.timeout(seconds), visit.unless_stopped():
                    message = await receive()
            except TimeoutError:
                reason = f"The body is cut short: no more of it came for {seconds:g} s (--max-stall-seconds)."
                raise ApiError(reason, code="limit_exceeded", headers={"connection": "close"}) from None
            has_more = message.get("more_body", False)
            return message

        return receive_in_time


class Admission:
    """Finds the caller, and turns the request away if that or the server has no room for it."""

    def __init__(self, app: ASGIApp, callers: Callers, queue: Places) -> None:
        self._app, self._callers, self._queue = app, callers, queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            visit = visit_of(request := HTTPConnection(scope))
            try:
                visit.caller = self._callers.identify(request)
                visit.key_name = "" if scope["path"] == "/health" else visit.caller.name
                if scope["method"] == "POST":
                    visit.caller.tokens.check()
                if scope["path"] not in UNCOUNTED_PATHS:
                    visit.admit(self._queue)
            except ApiError as error:
                app = error_response(request, error)
        await app(scope, receive, send)
