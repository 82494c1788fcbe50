"""How each model family writes calls, as data. One row gives the grammar, and so the parser, and the history."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Thinking:
    """The markers around reasoning, and the `gap` between the closing one and the answer."""

    open: str = "<think>"
    close: str = "</think>"
    gap: str = "\n\n"

    def write(self, reasoning: str) -> str:
        return f"{self.open}\n{reasoning}\n{self.close}{self.gap}"


@dataclass(frozen=True)
class Envelope:
    """calls = open call (separator call)* close, and call = head NAME middle ARGUMENTS tail."""

    head: str
    middle: str
    tail: str
    separator: str
    markers: tuple[str, ...]
    """What free text may not hold. The calls begin with one of these."""

    open: str = ""
    close: str = ""
    after_content: str = ""
    may_be_empty: bool = False
    """The model was taught to say "no call" with `open` and `close` alone."""

    def write(self, calls: Iterable[tuple[str, str]]) -> str:
        """Pairs of a name and its arguments' JSON, as the model would have written them."""
        written = (self.head + spell_name(name) + self.middle + arguments + self.tail for name, arguments in calls)
        return self.open + self.separator.join(written) + self.close


def spell_name(name: str) -> str:
    """A name stands inside a JSON string."""
    return json.dumps(name, ensure_ascii=False)[1:-1]


@dataclass(frozen=True)
class Family:
    name: str
    envelope: Envelope
    stop: str
    """The token that ends a turn. It tells apart rows that share an envelope."""

    thinking: Thinking | None = None
    hint: str = ""
    """For a template that says nothing of tools: a pattern to find in the model's name or its default prompt."""


TAGGED = Envelope(
    head='<tool_call>\n{"name": "',
    middle='", "arguments": ',
    tail="}\n</tool_call>",
    separator="\n",
    markers=("<tool_call>", "</tool_call>"),
    after_content="\n",
)
TAGGED_LIST = replace(
    TAGGED,
    open="<tool_call>[",
    head='{"name": "',
    tail="}",
    separator=", ",
    close="]</tool_call>",
    after_content="",
    may_be_empty=True,
)

FAMILIES = {
    family.name: family
    for family in (
        Family("hermes", TAGGED, "<|im_end|>"),
        Family("qwen3", TAGGED, "<|im_end|>", Thinking()),
        Family("granite4", TAGGED, "<|end_of_text|>"),
        Family("smollm3", TAGGED, "<|im_end|>", Thinking(gap="\n")),
        Family("smollm2", TAGGED_LIST, "<|im_end|>", hint="(?i:smollm2)|named SmolLM,"),
    )
}
