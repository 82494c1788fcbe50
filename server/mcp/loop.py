"""The loop: the model takes a turn, its calls to MCP tools run, and it takes another, within the operator's limits."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, closing
from dataclasses import astuple, replace

from starlette.concurrency import run_in_threadpool

from strictcall.models.conversation import Conversation, Sampling
from strictcall.models.errors import PromptTooLong
from strictcall.models.events import Content, Finish, Logprobs, Reasoning, Usage
from strictcall.server.gateway import Gateway
from strictcall.server.mcp.events import ApprovalNeeded, LoopEvent, Paused, Running
from strictcall.server.mcp.request import McpCall, McpRequest, result_for_model, with_result
from strictcall.server.mcp.step import Step
from strictcall.server.mcp.toolbox import Toolbox
from strictcall.server.settings import Settings
from strictcall.server.visit import Visit
from strictcall.server.watched_turn import WatchedTurn


class Loop:
    """Stands in for a `WatchedTurn`, in a request that has MCP servers."""

    @classmethod
    async def start(
        cls,
        gateway: Gateway,
        settings: Settings,
        visit: Visit,
        conversation: Conversation,
        sampling: Sampling,
        request: McpRequest,
    ) -> "Loop":
        """Lists the tools and prepares the first turn, so every refusal comes here. No tool runs yet.

        A fault of an MCP server or its tools is an `ApiError`. Any other is the usual `BadRequest`.
        """
        toolbox = await Toolbox.open(request.servers, settings, visit)
        loop = cls(gateway, settings, visit, toolbox.added_to(conversation), sampling, request, toolbox)
        with toolbox.blaming_servers(len(conversation.tools)):
            loop._first_turn = await loop._prepare()
        if request.approved:
            await run_in_threadpool(toolbox.check_approved, request.approved, loop._conversation)
        return loop

    def __init__(
        self,
        gateway: Gateway,
        settings: Settings,
        visit: Visit,
        conversation: Conversation,
        sampling: Sampling,
        request: McpRequest,
        toolbox: Toolbox,
    ) -> None:
        self._gateway, self._settings, self._visit = gateway, settings, visit
        self._conversation, self._sampling, self._request, self._toolbox = conversation, sampling, request, toolbox
        self._first_turn: WatchedTurn
        self._deadline = time.monotonic() + settings.mcp_max_seconds
        self._usage, self._calls_run = Usage(0, 0), 0

    @property
    def prompt_tokens(self) -> int:
        return self._first_turn.prompt_tokens

    async def stream(self) -> AsyncGenerator[LoopEvent, None]:
        """Ends with a `Finish` that sums all turns' usage. It can be read only once."""
        with closing(self._toolbox):  # Now, and not when a slow reader has read it all.
            async with aclosing(self._events()) as events:
                async for event in events:
                    yield event

    async def _events(self) -> AsyncGenerator[LoopEvent, None]:
        for listing in self._toolbox.shown_listings():
            yield listing
        for call in self._request.approved:
            self._first_turn.record_approved(call.on_record())
        async for event in self._run(self._first_turn, self._request.approved):
            yield event
        for _ in range(self._settings.mcp_max_steps):
            if self._calls_run and time.monotonic() > self._deadline:
                break
            if (turn := await self._next_turn()) is None:
                yield Finish("length", self._usage)
                return
            step = Step(self._toolbox.offers)
            async with aclosing(turn.stream()) as events:
                async for event in events:
                    step.note(event)
                    if isinstance(event, Reasoning | Content | Logprobs):
                        yield event
            self._usage = Usage(*map(sum, zip(astuple(self._usage), astuple(step.finish.usage), strict=True)))
            self._conversation = replace(self._conversation, messages=(*self._conversation.messages, step.message))
            # A turn that was cut short runs nothing: the calls that it did finish may be half of a plan.
            calls = [] if step.finish.reason == "length" else step.calls[: self._calls_left()]
            async for event in self._run(turn, [call for call, needs_approval in calls if not needs_approval]):
                yield event
            for_the_client = [*(ApprovalNeeded(call) for call, needs in calls if needs), *step.client_calls]
            if for_the_client or not calls:
                for event in (*for_the_client, replace(step.finish, usage=self._usage)):
                    yield event
                return
        yield Paused("length", self._usage)

    async def _run(self, turn: WatchedTurn, calls: Sequence[McpCall]) -> AsyncGenerator[LoopEvent, None]:
        """In the model's order, as one call may count on another. Out of time, only the first runs."""
        for call in calls:
            self._calls_run += 1
            yield Running(call)
            with turn.executing(call.on_record()) as execution:
                result = await self._toolbox.run(call)
                execution.verdict = "failed" if result.failure else "succeeded"
            yield result
            text = result_for_model(result.text, result.failure is not None)
            messages = with_result(self._conversation.messages, call.in_history(f"mcp_{self._calls_run}"), text)
            self._conversation = replace(self._conversation, messages=messages)
            if time.monotonic() > self._deadline:
                break

    async def _next_turn(self) -> WatchedTurn | None:
        """None if the tokens or the context have run out."""
        if not self._calls_run:
            return self._first_turn
        try:
            return await self._prepare() if self._tokens_left() > 0 else None
        except PromptTooLong:
            return None

    async def _prepare(self) -> WatchedTurn:
        choice = self._conversation.tool_choice
        if choice.mode == "required" and (self._calls_run or self._request.approved):  # Else the loop could not end.
            choice = replace(choice, mode="auto")
        if self._calls_left() == 0:
            own = [tool for tool in self._conversation.tools if tool.name not in self._toolbox.offers]
            choice = replace(choice, allowed=tuple(tool.name for tool in own if choice.allows(tool)))
        conversation = replace(self._conversation, tool_choice=choice)
        sampling = replace(self._sampling, max_tokens=self._tokens_left())
        return await run_in_threadpool(self._gateway.prepare, self._visit, conversation, sampling)

    def _tokens_left(self) -> int:
        limit = self._settings.mcp_max_tokens
        return min(self._sampling.max_tokens or limit, limit) - self._usage.completion_tokens

    def _calls_left(self) -> int | None:
        return None if self._request.max_calls is None else max(self._request.max_calls - self._calls_run, 0)
