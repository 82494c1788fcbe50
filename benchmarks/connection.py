"""Sends requests to one target. Whatever goes wrong there becomes that request's outcome."""

import asyncio
import os
from contextlib import suppress
from importlib import import_module
from statistics import median
from time import perf_counter
from unittest import mock

import httpx2

from strictcall.benchmarks.apis import Api
from strictcall.benchmarks.reply import Outcome, Reply
from strictcall.benchmarks.request import Request
from strictcall.benchmarks.spending import Budget
from strictcall.benchmarks.targets import VENDORS, Target

STATUSES: dict[int, Outcome] = {400: "refused", 413: "refused", 422: "refused", 429: "429"}


class Connection:
    def __init__(self, target: Target, timeout: float, budget: Budget) -> None:
        self.target, self.timeout, self.budget = target, timeout, budget
        # Redirects are not followed, so a key stays with its host. A connection outlasts the other targets' turns.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=60)
        self.http = httpx2.AsyncClient(limits=limits, timeout=None, trust_env=not target.is_local)
        self.secret = target.secret
        client = import_module(f"strictcall.benchmarks.apis.{target.api}").Client
        # The SDKs read more than keys from the environment, such as headers. Those too are for their vendor alone.
        foreign = tuple(prefix for each in VENDORS.values() if each != target.vendor for prefix in each.prefixes)
        allowed = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        with mock.patch.dict(os.environ, allowed, clear=True):
            self.api: Api = client(target, self.secret or "no-key", self.http)

    async def find_model(self) -> str | None:
        """Takes the server's first model if none was named. Returns what went wrong."""
        try:
            self.target.model = self.target.model or await asyncio.wait_for(self.api.first_model(), self.timeout)
        except Exception as error:
            self.target.model = "unknown"
            return self.describe(error)
        return None

    async def send(self, request: Request, due: float | None = None) -> Reply:
        request = self.with_strictness(request)
        reserved = self.budget.reserve(self.target, request) if self.target.paid else 0
        reply, is_free = Reply(due=due or perf_counter()), False
        try:
            async with asyncio.timeout(self.timeout):
                if not await self.api.stream(request, reply):
                    reply.outcome, reply.detail = "error", "the stream stopped before the reply had ended"
        except TimeoutError:
            reply.outcome = "timed out"
        except Exception as error:  # The SDKs do not check replies, so a strange one can raise anything.
            reply.outcome, reply.detail = STATUSES.get(status_of(error), "error"), self.describe(error)
            is_free = was_turned_away(error) and reply.first_token is None
        reply.end = reply.elapsed()
        reply.judge(request)
        if self.target.paid:
            self.budget.settle(reserved, reply, is_free)
        return reply

    def with_strictness(self, request: Request) -> Request:
        if self.target.strict is not None:
            request = request.model_copy(deep=True)
            for each in filter(None, [*request.functions, request.format]):
                each.strict = self.target.strict
        return request

    def describe(self, error: Exception) -> str:
        if (status := status_of(error)) in (401, 403):  # The server's own words may quote a part of the key.
            return f"HTTP {status}: the key is wrong, missing or not allowed this"
        text = f"{type(error).__name__}: {error} {error.__cause__ or ''}".strip()
        return (text.replace(self.secret, "[key]") if self.secret else text)[:500]

    async def round_trip(self) -> float | None:
        """Seconds for a TCP handshake: the median of five. None if the host takes no direct connection."""
        address, times = self.target.address, []
        with suppress(OSError):
            host, port = address.host, address.port or (443 if address.scheme == "https" else 80)
            for _ in range(6):
                started = perf_counter()
                _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), 5)
                times.append(perf_counter() - started)
                host = writer.get_extra_info("peername")[0]  # Only the first needs a look-up, and it is left out.
                writer.close()
            return median(times[1:])
        return None


def status_of(error: Exception) -> int:
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else 0  # An error within a stream has whatever code the server wrote.


def was_turned_away(error: Exception) -> bool:
    return status_of(error) >= 300 or any(isinstance(each, httpx2.ConnectError) for each in (error, error.__cause__))
