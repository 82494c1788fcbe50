"""One request, from its arrival to the end of its reply: who sent it, what it holds, and what it has done."""

import time
from collections.abc import Callable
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
    """Set while its replies are being written."""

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
        self.caller.requests.spend(1)

    def hold(self, places: int) -> None:
        """Takes or gives back places, so as to have this many of the key's and of the server's."""
        for pool in self._pools:
            pool.check(places, self._held)
        for pool in self._pools:
            pool.taken += places - self._held
        self._held = places

    def stop(self, error: ApiError) -> None:
        """Ends its replies with this error, now or as soon as they begin."""
        self.error = error
        if self.on_stop:
            self.on_stop()


def visit_of(request: HTTPConnection) -> Visit:
    return request.scope["visit"]
