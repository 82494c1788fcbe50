"""Tokens into events. The grammar's captures say what each piece of text is, so nothing is searched for."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal

from pydantic_core import from_json

from strictcall.grammars import Closed, Opened, Piece, Reader, Written
from strictcall.models.call_grammar import AFTERWORD, CALL, THOUGHT, TOOL
from strictcall.models.events import CallArguments, CallEnd, CallStart, Content, Event, Logprob, Logprobs, Reasoning
from strictcall.models.holdback import StopFinder, Trimmer
from strictcall.models.settings import ModelSettings
from strictcall.models.turn_grammar import CONTENT, REASONING, REPLY

MAX_GAP = 32  # Whitespace after a call. A model that writes more is not leading up to another.


class TurnParser:
    """`check(label, text)` is given each finished call and structured reply, and raises if it is invalid."""

    def __init__(
        self,
        reader: Reader,
        check: Callable[[str, str], None],
        stops: tuple[str, ...],
        may_call: bool,
        settings: ModelSettings,
    ) -> None:
        self._reader, self._check, self._may_call, self._settings = reader, check, may_call, settings
        self._captures = [""]
        self._reasoning, self._content, self._stops = Trimmer("\n"), Trimmer(), StopFinder(stops)
        self._label = ""  # Of the value being written: a tool's arguments, or the reply.
        self._value: list[str] = []
        self._afterword = ""
        self._thought = ""  # A JSON string. It is reasoning if calls follow it, and otherwise the answer.
        self._calls: Counter[tuple[str, str]] = Counter()
        self._logprobs: list[Logprob] = []  # Of tokens whose text has not been sent yet.
        self.tokens = self.reasoning_tokens = 0
        self.ended = False
        """The turn is over and was not cut: by a stop token, a stop string or the end of its calls."""

    @property
    def reason(self) -> Literal["stop", "tool_calls", "length"]:
        return "length" if not self.ended else "tool_calls" if self._calls else "stop"

    @property
    def is_reasoning(self) -> bool:
        return self._captures[-1] == REASONING

    @property
    def stop_text(self) -> str | None:
        return self._stops.found

    def feed(self, token: int, logprob: Logprob | None = None) -> list[Event]:
        self.tokens += 1
        if logprob is not None:
            self._logprobs.append(logprob)
        events = self._read(self._reader.feed(token))
        if self.is_reasoning:
            self.reasoning_tokens = self.tokens
        return events

    def close_reasoning(self, closing_tokens: int, reader: Reader) -> list[Event]:
        """The reasoning was closed for the model. `reader` reads what follows."""
        events = self._read([piece for piece in self._reader.finish() if isinstance(piece, Written)])
        self._reader, self._captures = reader, [""]
        self.reasoning_tokens = self.tokens = self.tokens + closing_tokens
        return events

    def finish(self, stop_token: int | None) -> list[Event]:
        """Ends the turn at its stop token or, with None, cuts it."""
        events = self._read(self._reader.finish()) if stop_token is None else self.feed(stop_token)
        if stop_token is None:  # What was held back after a call is no afterword: it may be the start of the next.
            self.ended = self._stops.found is not None
        if not self.ended:
            events += self._with_logprobs(list(self._send_content(self._content.held + self._take_thought(), True)))
        self.ended |= stop_token is not None
        return events

    def _read(self, pieces: list[Piece]) -> list[Event]:
        events: list[Event] = []
        wrote_other_text = False
        for piece in pieces:
            if self.ended:
                break
            match piece:
                case Opened(name):
                    self._captures.append(name)
                    events += self._open(name)
                case Closed():
                    events += self._close(self._captures.pop())
                case Written(text) if text:
                    events += self._write(self._captures[-1], text)
                    wrote_other_text |= self._captures[-1] not in (CONTENT, REPLY)
        events = self._with_logprobs(events)
        if wrote_other_text:
            self._logprobs.clear()
        return events

    def _open(self, capture: str) -> Iterator[Event]:
        if capture == CALL:
            self._content.held = ""
            yield from self._send_content("", last=True)
            yield from self._write(REASONING, self._take_thought())
        elif capture == REPLY:
            self._label = capture
        elif capture.startswith(TOOL):
            self._label, self._value, self._afterword = capture, [], ""
            yield CallStart(self._calls.total(), capture.removeprefix(TOOL))

    def _write(self, capture: str, text: str) -> Iterator[Event]:
        if capture == REASONING:
            if text := self._reasoning.feed(text):
                yield Reasoning(text)
        elif capture == CONTENT:
            yield from self._send_content(self._content.feed(text) if self._may_call else text)
        elif capture == THOUGHT:
            self._thought += text
        elif capture == AFTERWORD:
            self._afterword += text
            self.ended = not text.isspace() or len(self._afterword) > MAX_GAP
        elif capture and capture == self._label:
            self._value.append(text)
            yield Content(text) if capture == REPLY else CallArguments(self._calls.total(), text)

    def _close(self, capture: str) -> Iterator[Event]:
        if capture == REASONING:
            self.reasoning_tokens = self.tokens
        elif capture == REPLY:
            self._check(REPLY, "".join(self._value))
        elif capture == CALL:
            call = self._label.removeprefix(TOOL), "".join(self._value)
            self._check(self._label, call[1])
            yield CallEnd(self._calls.total(), *call)
            self._calls[call] += 1
            limits = self._settings
            self.ended = self._calls[call] >= limits.max_same_calls or self._calls.total() >= limits.max_calls

    def _take_thought(self) -> str:
        thought, self._thought = self._thought, ""
        return thought and from_json(thought, allow_partial="trailing-strings")

    def _send_content(self, text: str, last: bool = False) -> Iterator[Event]:
        if text := self._stops.feed(text, last):
            yield Content(text)
        self.ended = self._stops.found is not None

    def _with_logprobs(self, events: list[Event]) -> list[Event]:
        if self._logprobs and any(isinstance(event, Content) for event in events):
            events.append(Logprobs(tuple(self._logprobs)))
            self._logprobs.clear()
        return events
