"""The grammar of a turn's calls, in every spelling that a family's row lists."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from string import ascii_letters, digits

from strictcall.grammars import (
    BareLiterals,
    Capture,
    Choice,
    Description,
    Encoding,
    FreeText,
    Repeat,
    Schema,
    SchemaOptions,
    Sequence,
    Text,
    Token,
)
from strictcall.models.controls import Controls
from strictcall.models.conversation import Tool
from strictcall.models.families import Family
from strictcall.models.families.row import CALL_PARTS, SLOT

# The captures. That of a tool's arguments, which is also its schema's label, is TOOL followed by the tool's name.
CALL, AFTERWORD, THOUGHT, TOOL = "call", "afterword", "thought", "tool "

PLAIN = SchemaOptions(plain_integers=True, plain_escapes=True)
_SLOTS = {
    "ID": Repeat(Choice(tuple(map(Text, ascii_letters + digits))), 9, 9),
    "INDEX": Repeat(Choice(tuple(map(Text, digits))), 1, 4),
}


def arguments_schema(tool: Tool, encoding: Encoding | None = None) -> Schema:
    return Schema.of(tool.schema, _options(tool.strict, encoding), TOOL + tool.name, tool.rules)


@cache
def _options(strict: bool, encoding: Encoding | None) -> SchemaOptions:
    ordered = strict and not isinstance(encoding, BareLiterals)  # Those models learnt to sort keys.
    exact = replace(PLAIN, spacing="spaced", object_only=True, declared_keys_only=True)
    return replace(exact, ordered_keys=ordered, encoding=encoding)


@dataclass(frozen=True, eq=False)
class CallGrammar:
    family: Family
    controls: Controls
    stop_tokens: frozenset[int]

    def opener(self, longest_thought: int | None = None, after_text: bool = False) -> Description:
        """Text before the calls may end in any whitespace, so `after_text` they begin with none."""
        thought = {"type": "string"} | ({} if longest_thought is None else {"maxLength": longest_thought})
        slots = {"THOUGHT": Capture(THOUGHT, Schema.of(thought, PLAIN, THOUGHT))} if self.family.has_thought else {}
        return choice(self.literal(text.lstrip() if after_text else text, slots) for text in self.family.open)

    def closer(self) -> Description:
        return choice(map(self.literal, self.family.close))

    def calls(self, company: tuple[Schema, ...], alone: tuple[Schema, ...], markers: tuple[str, ...]) -> Description:
        """What stands between the opener and the closer: any calls to tools in `company`, or one to a tool `alone`."""
        if self.family.single or not company:
            return Capture(CALL, self._call(company + alone))
        call = Capture(CALL, self._call(company))
        if not alone:
            return self._several(call, call, markers)
        # A model that wants such a tool after another would be forced into a wrong name. So it may begin that call,
        # as an afterword, and can make it in its next turn.
        single = self._call(alone)
        return Choice((self._several(call, Choice((call, Capture(AFTERWORD, single))), markers), Capture(CALL, single)))

    def _several(self, first: Description, later: Description, markers: tuple[str, ...]) -> Description:
        family = self.family
        if family.start or any(family.close) or family.separator.strip():
            return sequence(first, Repeat(sequence(self.literal(family.separator), later)))
        # A model that wants to talk after a call, and may only stop or call, tends to call again and again.
        # So it may begin to talk, and the parser takes that as the end of the turn.
        afterword = Capture(AFTERWORD, FreeText(markers))
        if later is first:
            return Repeat(sequence(first, afterword), at_least=1)
        return sequence(first, afterword, Repeat(sequence(later, afterword)))

    def literal(self, text: str, slots: Mapping[str, Description] | None = None) -> Description:
        """A marker that has a token of its own must be that token, as it was in training. Others are spelled."""
        parts: list[Description] = []
        for place, piece in enumerate(SLOT.split(text)):
            parts += [(slots or _SLOTS)[piece]] if place % 2 else map(self._marker, self.controls.split(piece))
        return sequence(*parts)

    def _marker(self, piece: str) -> Description:
        token = self.controls.ids.get(piece)
        return Text(piece) if token is None or token in self.stop_tokens else Token(token)

    def _call(self, tools: tuple[Schema, ...]) -> Description:
        tails: dict[tuple[str, str, bool], list[str]] = defaultdict(list)  # So that they share the arguments.
        for parts in filter(None, map(CALL_PARTS.fullmatch, self.family.call)):
            tails[parts["head"], parts["middle"], bool(parts["loose"])].append(parts["tail"])
        return choice(
            sequence(
                self.literal(head), self._named(tools, self.literal(middle), loose), choice(map(self.literal, ends))
            )
            for (head, middle, loose), ends in tails.items()
        )

    def _named(self, tools: tuple[Schema, ...], middle: Description, any_spacing: bool) -> Description:
        def named(tool: Schema) -> Description:
            name = self.family.spell_name(tool.label.removeprefix(TOOL))
            arguments = replace(tool, options=replace(tool.options, spacing="flexible")) if any_spacing else tool
            return sequence(Text(name), middle, Capture(tool.label, arguments))

        return choice(map(named, tools))


def sequence(*parts: Description) -> Description:
    return Sequence(tuple(leaf for part in parts for leaf in (part.parts if isinstance(part, Sequence) else (part,))))


def choice(options: Iterable[Description]) -> Description:
    first, *others = options
    return Choice((first, *others)) if others else first


def optional(part: Description) -> Description:
    return Repeat(part, at_most=1)
