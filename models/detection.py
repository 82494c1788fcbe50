"""Finds a model's family by probing its chat template. An unknown format is reported, never guessed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from strictcall.models.families import FAMILIES, Family, PastCall, Thinking
from strictcall.models.families.row import CALL_PARTS
from strictcall.models.template import QUESTION, TOOLS, CallStyle, Template

_CALLS = [
    PastCall("probe_one", {"flag": True, "key": "ProbeFirst", "list": [1, 2]}, 0),
    PastCall("probe_two", {"key": "ProbeSecond"}, 1),
]


@dataclass(frozen=True)
class Finding:
    family: Family | None
    evidence: str
    call_style: CallStyle | None = None
    """How to make the template print this family's calls, if it can."""

    is_native: bool = False
    """The template was written for this family, so what it says of tools is right."""


class Detector:
    def __init__(self, template: Template) -> None:
        self._template = template
        self._turns: dict[tuple[CallStyle, str, int], str] = {}

    def detect(self, clues: str = "") -> Finding:
        """`clues`, the model's name and added tokens, count only if the template says nothing of tools."""
        if found := [finding for row in FAMILIES.values() if (finding := self._by_calls(row))]:
            return max(found, key=self._likeness)
        if finding := next(filter(None, map(self._by_fingerprint, FAMILIES.values())), None):
            return finding
        if self._prints_calls():
            return Finding(None, "the template writes calls in a way that no row has")
        if found := [finding for row in FAMILIES.values() if (finding := self._by_example(row))]:
            return max(found, key=self._likeness)
        if "probe_one" in self._prompt:
            return Finding(None, "the template lists tools, but shows no call that a row has")
        found = [
            Finding(row, f"the template says nothing of tools, and the model is marked {hint[0]!r}")
            for row in FAMILIES.values()
            if row.hint and (hint := re.search(row.hint, f"{clues}\n{self._prompt}"))
        ]
        return max(found, key=self._likeness, default=Finding(None, "the template says nothing of tools"))

    def fit(self, row: Family) -> Finding:
        """For a row that the operator chose."""
        found = self._by_calls(row) or self._by_fingerprint(row)
        found = found or (None if self._prints_calls() else self._by_example(row))
        if found is None:
            return Finding(row, "it was chosen with --family; the template does not write this format")
        return replace(found, evidence=f"it was chosen with --family, and {found.evidence}")

    @cached_property
    def _prompt(self) -> str:
        return self._template.probe([QUESTION], TOOLS, **self._template.switches.variables(False))

    def _by_calls(self, row: Family) -> Finding | None:
        calls = _CALLS[:1] if row.single else _CALLS
        for style, variant in product(CallStyle, _variants(row)):
            before, written, after = self._turn(style, row, calls).partition(variant.write(calls))
            if written and self._explains(before, after, row):
                return Finding(variant, "the template writes calls exactly as this row does", style, is_native=True)
        return None

    def _explains(self, before: str, after: str, row: Family) -> bool:
        """One format can fit inside another's markers, so no text around the calls may be left over."""
        header = self._prompt.partition(QUESTION["content"])[2]
        return _bare(before, row) == _bare(header, row) and after.strip() in (self._template.ending, *row.stop)

    def _by_fingerprint(self, row: Family) -> Finding | None:
        if not row.fingerprint or row.fingerprint not in self._template.source:
            return None
        return Finding(row, f"the template holds {row.fingerprint}", is_native=not row.instructions)

    def _by_example(self, row: Family) -> Finding | None:
        """Whether the instructions show a call, with any placeholders for the name and the arguments."""
        parts = CALL_PARTS.fullmatch(row.call[0])
        assert parts
        shown = (row.open[0] + parts["head"].rstrip('"'), parts["middle"].lstrip('"'), parts["tail"] + row.close[0])
        if row.start or not all(shown) or not re.search(".+".join(map(re.escape, shown)), self._prompt):
            return None
        return Finding(row, "the template's instructions show a call of this row", is_native=True)

    def _prints_calls(self) -> bool:
        return any("ProbeFirst" in self._turn(style, FAMILIES["hermes"], _CALLS[:1]) for style in CallStyle)

    def _turn(self, style: CallStyle, row: Family, calls: list[PastCall]) -> str:
        """What follows the question when the answer is calls."""
        key = style, row.id, len(calls)
        if key not in self._turns:
            variables = self._template.switches.variables(False) | {"add_generation_prompt": False}
            text = self._template.probe([QUESTION, style.message(row, calls)], TOOLS, **variables)
            self._turns[key] = text.partition(QUESTION["content"])[2]
        return self._turns[key]

    def _likeness(self, finding: Finding) -> tuple[bool, ...]:
        """Rows that write calls alike differ in their reasoning and their stop token."""
        assert finding.family
        thinking = finding.family.thinking
        same_gap = thinking is not None and self._prompt.endswith(thinking.write(""))
        reasons = self._template.knows(thinking or Thinking())
        return (thinking is not None) == reasons, same_gap, self._template.ending.startswith(finding.family.stop)


def _variants(row: Family) -> Iterator[Family]:
    """The row with each of its spellings in first place."""
    words = [row.pairs, replace(row.pairs, python_words=False)] if row.pairs and row.pairs.python_words else [row.pairs]
    separators = (row.separator, "") if row.separator.isspace() and not any(row.close) else (row.separator,)
    for opener, call, separator, pairs in product(row.open, row.call, separators, words):
        spellings = {"open": _first(opener, row.open), "call": _first(call, row.call)}
        yield row.model_copy(update=spellings | {"separator": separator, "pairs": pairs})


def _first(spelling: str, spellings: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((spelling, *spellings)))


def _bare(header: str, row: Family) -> str:
    """Without whitespace or an empty block of reasoning."""
    thinking = row.thinking or Thinking()
    return "".join(header.replace(thinking.open.strip(), "").replace(thinking.close, "").split())
