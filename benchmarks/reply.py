"""A reply as it arrives, and the verdict on it, which takes no server's word for what is valid."""

from time import perf_counter
from typing import Any, Literal

import jsonschema_rs
from pydantic import BaseModel, Field

from strictcall.benchmarks.request import Call, Json, Request, validator_of
from strictcall.server.errors import ApiError
from strictcall.server.jsontext import parse_json

Outcome = Literal["valid", "text", "invalid", "cut off", "refused", "429", "timed out", "error"]
UNANSWERED = ("429", "timed out", "error")  # These say nothing of the model, and may pass on another try.


class Reply(BaseModel):
    """Times are in seconds since the request was due."""

    due: float = Field(default_factory=perf_counter, exclude=True)
    outcome: Outcome | None = None
    detail: str = ""
    text: str = ""
    calls: dict[int, Call] = {}
    first_token: float | None = None
    tool_name: float | None = None
    last_argument: float | None = None
    end: float = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None

    def elapsed(self) -> float:
        return perf_counter() - self.due

    def note_token(self, token: str | None) -> None:
        if token and self.first_token is None:
            self.first_token = self.elapsed()

    def add_text(self, text: str | None) -> None:
        self.note_token(text)
        self.text += text or ""

    def place(self, index: int | None, is_new: bool) -> int:
        """Some servers, such as older builds of llama.cpp, do not number their calls."""
        return max(self.calls, default=0) + is_new if index is None else index

    def add_to_call(self, index: int, name: str | None = None, arguments: str | None = None) -> None:
        if name or arguments:
            self.note_token(name or arguments)
            call = self.calls.setdefault(index, Call(name="", arguments=""))
            call.name += name or ""
            call.arguments += arguments or ""
            self.last_argument = self.elapsed()
        if name and self.tool_name is None:
            self.tool_name = self.last_argument

    def judge(self, request: Request) -> None:
        """Settles the outcome of a reply that the server called finished or cut off."""
        if self.outcome == "cut off" and not request.tools and not request.format:
            self.outcome = None  # Plain chat may run to its limit.
        if self.outcome is None:
            self.detail = fault_in(self, request) or ""
            self.outcome = "invalid" if self.detail else "valid" if self.calls or request.format else "text"


def fault_in(reply: Reply, request: Request) -> str | None:
    if not reply.calls:
        if request.tool_choice not in (None, "auto", "none"):
            return "no call, though one was required"
        return fault_in_json(reply.text, request.format.definition) if request.format else None
    if request.tool_choice == "none" or (len(reply.calls) > 1 and request.parallel_tool_calls is False):
        return "more calls than were allowed"
    return next(filter(None, (fault_in_call(call, request) for call in reply.calls.values())), None)


def fault_in_call(call: Call, request: Request) -> str | None:
    for function in request.functions:
        if call.name == function.name and request.named_tool in (None, call.name):
            fault = fault_in_json(call.arguments or "{}", function.parameters)
            return fault and f"{call.name}: {fault}"
    return f"{call.name!r} is not a tool that may be called"


def fault_in_json(text: str, schema: Json) -> str | None:
    try:
        value: Any = parse_json(text.encode(errors="surrogatepass"))
        validator_of(schema).validate(value)
    except ApiError as error:
        return str(error)
    except jsonschema_rs.ValidationError as error:
        return error.message
    return None
