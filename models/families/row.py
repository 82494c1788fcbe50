"""How one model family writes calls. A row gives the grammar, and so the parser, and the calls in a history."""

import json
import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from strictcall.grammars import BareLiterals, Encoding, Pairs, PythonLiterals, write_object

SLOT = re.compile(r"\$(NAME|ARGUMENTS|LOOSE_ARGUMENTS|ID|INDEX|THOUGHT)")
CALL_PARTS = re.compile(r"(?P<head>.*)\$NAME(?P<middle>.*)\$(?P<loose>LOOSE_)?ARGUMENTS(?P<tail>.*)", re.DOTALL)

_ONCE = ("NAME", "ARGUMENTS", "LOOSE_ARGUMENTS")
_ONE_OR_A_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Marker = Annotated[str, Field(pattern=r"\S")]
Markers = Annotated[tuple[Marker, ...], _ONE_OR_A_LIST]
Spellings = Annotated[tuple[str, ...], _ONE_OR_A_LIST, Field(min_length=1)]
"""The model may write any of them. A history has the first."""


class Thinking(BaseModel):
    """reasoning = open pad TEXT pad close gap"""

    model_config = ConfigDict(frozen=True, extra="forbid")

    open: Marker = "<think>"
    close: Marker = "</think>"
    pad: str = ""
    gap: str = ""
    always: bool = False
    """The model reasons whether or not it is asked to, though its template does not show that."""

    def write(self, reasoning: str) -> str:
        return self.open + self.pad + reasoning + self.pad + self.close + self.gap


@dataclass(frozen=True)
class PastCall:
    name: str
    arguments: Any
    number: int = 0
    """Counts the calls of a conversation."""


class Family(BaseModel):
    """turn = reasoning? (answer | preamble? open call (separator call)* close). docs/models.md explains each field."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str

    open: Spellings = ("",)
    call: Spellings
    separator: str = ""
    close: Spellings = ("",)
    single: bool = False
    may_be_empty: bool = False
    id: str = "$ID"

    pairs: Pairs | None = None
    bare: BareLiterals | None = None
    python: bool = False

    markers: Markers = ()
    start: str = ""
    before_answer: str = ""
    before_preamble: str = ""
    after_preamble: str = ""
    thinking: Thinking | None = None
    stop: Markers = ()

    instructions: str = ""
    query: str = ""
    template: str = ""

    fingerprint: str = ""
    hint: str = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for call in self.call:
            if not CALL_PARTS.fullmatch(call) or sum(slot in _ONCE for slot in SLOT.findall(call)) != 2:
                raise ValueError("`call` must hold $NAME and then $ARGUMENTS, once each")
            if not self.start and not all(any(m in each + call for m in self.markers) for each in self.open):
                raise ValueError("calls must hold one of `markers`, or `start` must tell them from an answer")
        fixed = (self.separator, *self.close, self.before_answer, self.before_preamble, self.after_preamble)
        fixed += (self.thinking.write(""),) if self.thinking else ()
        if {*SLOT.findall("".join((*self.open, *fixed)))} - {"THOUGHT"}:
            raise ValueError("the only slot outside `call` is $THOUGHT")
        if "$THOUGHT" in "".join((*self.call, *fixed, self.id)):
            raise ValueError("$THOUGHT can stand only in `open`")
        if (self.pairs and not all(astuple(self.pairs)[:3])) or (self.bare and not self.bare.quote):
            raise ValueError("the markers of `pairs` and `bare` must not be empty")
        if sum(map(bool, (self.pairs, self.bare, self.python))) > 1:
            raise ValueError("only one of `pairs`, `bare` and `python` can be given")
        return self

    @property
    def encoding(self) -> Encoding | None:
        return PythonLiterals() if self.python else self.pairs or self.bare

    @property
    def has_thought(self) -> bool:
        """Whether the model reasons inside its calls, in a JSON string."""
        return any("$THOUGHT" in text for text in self.open)

    def write(self, calls: Iterable[PastCall], content: str = "") -> str:
        """Calls, and the content before them, as the model would have written them."""
        written = self.separator.join(self._fill(self.call[0], call) for call in calls) + self.close[0]
        if "$THOUGHT" in self.open[0]:
            return self.open[0].replace("$THOUGHT", json.dumps(content, ensure_ascii=False)) + written
        return (content and self.before_preamble + content + self.after_preamble) + self.open[0] + written

    def id_of(self, call: PastCall) -> str:
        return self._fill(self.id, call)

    def spell_name(self, name: str) -> str:
        is_in_json = self.encoding is None and '"$NAME"' in self.call[0]
        return json.dumps(name, ensure_ascii=False)[1:-1] if is_in_json else name

    def _fill(self, text: str, call: PastCall) -> str:
        def value(slot: re.Match[str]) -> str:
            # Mistral's templates insist on nine letters and digits.
            known = {"NAME": self.spell_name(call.name), "ID": f"call{call.number:05}", "INDEX": str(call.number)}
            return known[slot[1]] if slot[1] in known else write_object(call.arguments, self.encoding)

        return SLOT.sub(value, text)
