"""A turn as the APIs see it: its tokens are charged to the key, and its calls get ids and are recorded."""

import time
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass, replace

from strictcall.models.conversation import Call, Tool
from strictcall.models.engine import Run
from strictcall.models.errors import DeadEnd, FailedCheck
from strictcall.models.events import CallEnd, CallStart, Event, Finish
from strictcall.models.turn import Turn
from strictcall.server.errors import ApiError
from strictcall.server.records.recorder import Recorder
from strictcall.server.translation import new_id
from strictcall.server.visit import CallRecord, Visit


@dataclass(frozen=True)
class WatchedTurn:
    _turn: Turn
    _visit: Visit
    _recorder: Recorder
    _tools: Sequence[Tool] = ()
    _rules_of: Callable[[str], tuple[str, ...]] = lambda _: ()

    @property
    def prompt_tokens(self) -> int:
        return self._turn.prompt_tokens

    async def stream(self, choice: int = 0) -> AsyncGenerator[Event, None]:
        visit, metrics = self._visit, self._recorder.metrics
        state, call = metrics.waiting, None

        def count(run: Run) -> None:
            nonlocal state
            if state is metrics.waiting:
                state.dec()
                (state := metrics.running).inc()
                visit.first_token_seconds = visit.first_token_seconds or visit.seconds
                visit.cached_tokens += 0 if choice else run.cached_tokens
            visit.passes += 1
            visit.output_tokens += len(run.tokens)
            visit.caller.tokens.spend(len(run.tokens))

        if choice == 0:  # The choices share one prompt.
            visit.sampling = visit.sampling or self._turn.job.sampling
            visit.prompt_tokens += self.prompt_tokens
            visit.caller.tokens.spend(self.prompt_tokens)
        state.inc()
        try:
            async with aclosing(self._turn.stream(choice, count)) as events:
                async for event in events:
                    if isinstance(event, CallStart):
                        event = replace(event, id=new_id("toolu_" if visit.api == "anthropic" else "call_"))
                        call = self._record_of(event.name, event.id)
                    elif isinstance(event, CallEnd) and call:
                        event, call.verdict, call.arguments = replace(event, id=call.id), "allowed", event.arguments
                        finished, call = call, None
                        self._record(finished)
                    elif isinstance(event, Finish):
                        visit.finish_reasons.append(event.reason)
                    yield event
        except DeadEnd:
            metrics.dead_ends.inc()
            raise
        except FailedCheck:
            call = call and replace(call, verdict="invalid")
            raise
        finally:
            state.dec()
            if call:
                with suppress(ApiError):  # Nothing was handed over.
                    self._record(call)

    def record_approved(self, call: Call) -> None:
        """A call that comes from the client is on record before it runs, as the model's own are."""
        self._record(replace(self._record_of(call.name, call.id), verdict="approved", arguments=call.arguments))

    @contextmanager
    def executing(self, call: Call) -> Iterator[CallRecord]:
        """Yields the record of an MCP execution, for its verdict to be set."""
        execution = self._record_of(call.name, call.id)
        execution.event, execution.verdict, execution.arguments = "mcp_execution", "interrupted", call.arguments
        self._visit.executions.append(execution)
        try:
            yield execution
        finally:
            self._record(execution)

    def _record_of(self, name: str, id: str) -> CallRecord:
        schema = next(tool.schema for tool in self._tools if tool.name == name)
        return CallRecord("call", id, name, "cut", schema=schema, rules=self._rules_of(name))

    def _record(self, call: CallRecord) -> None:
        call.seconds = time.monotonic() - call.started
        self._recorder.record_call(self._visit, call)
