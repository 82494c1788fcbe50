"""One request, from its arrival to the end of its reply: who sent it, what it holds, and what it has done."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from starlette.requests import HTTPConnection

from strictcall.models.conversation import Sampling
from strictcall.server.access.allowance import Places
from strictcall.server.errors import ApiError
from strictcall.server.translation import new_id

if TYPE_CHECKING:
    from strictcall.server.access.callers import Caller

Api = Literal["chat", "completions", "responses", "anthropic", "gemini", "other"]
request_id = ContextVar("request_id", default="-")


@dataclass
class CallRecord:
    """A call that was proposed, or an MCP execution."""

    event: Literal["call", "mcp_execution"]
    id: str
    tool: str
    verdict: str
    arguments: str | None = None
    schema: object = None
    rules: tuple[str, ...] = ()
    started: float = field(default_factory=time.monotonic)
    seconds: float = 0


@dataclass(eq=False)
class Visit:
    api: Api
    id: str = field(default_factory=lambda: new_id("req_"))
    started: float = field(default_factory=time.monotonic)
    caller: "Caller" = field(init=False)
    key_name: str = ""
    """Empty if the request was turned away before its caller was known."""

    status: int = 499  # the client left before a reply
    error: ApiError | None = None
    on_stop: Callable[[], None] | None = None
    """Set while it waits for something, such as its replies."""

    at_end: ExitStack = field(default_factory=ExitStack)
    """Gives back what it holds, however it ends."""

    is_streamed: bool = True
    sampling: Sampling | None = None
    """Set once it has reached the model."""

    first_token_seconds: float | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    passes: int = 0
    finish_reasons: list[str] = field(default_factory=list)
    executions: list[CallRecord] = field(default_factory=list)

    _pools: tuple[Places, ...] = ()
    _held: int = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def admit(self, queue: Places) -> None:
        self._pools = (self.caller.places, queue)
        self.caller.requests.check()
        self.hold(1)
        self.at_end.callback(self.hold, 0)
        self.caller.requests.spend(1)

    def hold(self, places: int) -> None:
        """Takes or gives back places, so as to have this many of the key's and of the server's."""
        for pool in self._pools:
            pool.check(places, self._held)
        for pool in self._pools:
            pool.taken += places - self._held
        self._held = places

    def stop(self, error: ApiError) -> None:
        """Ends it with this error, now or when it next waits. The first error stands."""
        if self.error is None:
            self.error = error
            if self.on_stop:
                self.on_stop()

    @asynccontextmanager
    async def unless_stopped(self) -> AsyncIterator[None]:
        """For a wait before its replies begin, which `stop` then cuts short."""
        if self.error:
            raise self.error
        try:
            async with asyncio.timeout(None) as patience:
                self.on_stop = lambda: patience.reschedule(0)
                yield
        except TimeoutError as timeout:
            raise self.error or timeout from None
        finally:
            self.on_stop = None


def visit_of(request: HTTPConnection) -> Visit:
    return request.scope["visit"]
