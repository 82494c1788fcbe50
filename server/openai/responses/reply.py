"""A response from `created` to its last event. A whole reply is the response in that last event."""

import itertools
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress

from strictcall.models.events import Finish, Usage
from strictcall.server.errors import ApiError
from strictcall.server.jsontext import Json
from strictcall.server.mcp.events import LoopEvent
from strictcall.server.openai.responses.output import Output
from strictcall.server.replies import named_frame


class Reply:
    def __init__(
        self,
        head: Json,
        events: AsyncGenerator[tuple[int, LoopEvent], None],
        output: Output,
        save: Callable[[Json], Awaitable[None]],
    ) -> None:
        """`head` has the fields that are known from the start. `save` is awaited before the end is told."""
        self._events, self._output, self._save = events, output, save
        self._response: Json = head | {
            "object": "response",
            "created_at": int(time.time()),
            "completed_at": None,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
        }
        self._numbers = itertools.count()

    async def whole(self) -> Json:
        last: Json = {}
        async for event in self._write():
            last = event
        return last["response"]

    async def frames(self) -> AsyncGenerator[str, None]:
        yield self._frame({"type": "response.created", "response": self._response})
        yield self.in_progress()
        try:
            async with aclosing(self._write()) as events:
                async for event in events:
                    yield self._frame(event)
        except ApiError as error:  # the 200 has gone, so the error is the last event
            failed = self._ended("failed", error={"code": "server_error", "message": str(error)})
            with suppress(ApiError):  # the store's own fault may be the one that is being reported
                await self._save(failed)
            yield self._frame({"type": "response.failed", "response": failed})

    def in_progress(self) -> str:
        """Also the keep-alive, since Codex's idle timer counts events and not comments.

        OpenAI's JavaScript SDK replaces all that it has gathered with this response, so it must hold the output.
        """
        response = self._response | {"output": self._output.so_far()}
        return self._frame({"type": "response.in_progress", "response": response})

    async def _write(self) -> AsyncGenerator[Json, None]:
        async with aclosing(self._events) as events:
            async for _, event in events:
                for written in self._output.read(event):
                    yield written
        assert isinstance(event, Finish)
        usage = write_usage(event.usage)
        if event.reason == "length":
            response = self._ended("incomplete", usage=usage, incomplete_details={"reason": "max_output_tokens"})
        else:
            response = self._ended("completed", usage=usage, completed_at=int(time.time()))
        await self._save(response)
        yield {"type": f"response.{response['status']}", "response": response}

    def _ended(self, status: str, **fields: object) -> Json:
        return self._response | {"status": status, "output": self._output.items, **fields}

    def _frame(self, event: Json) -> str:
        return named_frame(event | {"sequence_number": next(self._numbers)})


def write_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
    }
