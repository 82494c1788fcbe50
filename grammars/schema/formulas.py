"""A schema as a formula: shapes, joined by and, or, exactly-one and not. A formula can judge a whole value."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, cast
from weakref import proxy

if TYPE_CHECKING:
    from strictcall.grammars.languages.lark import LarkGrammar
    from strictcall.grammars.schema.shapes import Shape

Kind = Literal["null", "boolean", "number", "string", "array", "object"]
KIND_OF: dict[type, Kind] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


class Judge:
    """Says whether a value surely satisfies a formula or, with `perhaps`, might. Only formats leave room for doubt.

    It remembers each answer, since references can lead to one formula in exponentially many ways.
    """

    def __init__(self, perhaps: bool = False) -> None:
        self.perhaps, self.asked = perhaps, 0
        self._known: dict[tuple[Formula, int], bool] = {}
        self._opposite: Judge | None = None

    @property
    def opposite(self) -> Judge:
        if self._opposite is None:
            self._opposite = Judge(not self.perhaps)
            self._opposite._opposite = cast(Judge, proxy(self))  # A cycle for each verdict would slow the collector.
        return self._opposite

    def __call__(self, formula: Formula, value: Any) -> bool:
        self.asked += 1
        if type(formula) is Leaf:
            return formula.holds(value, self)
        key = (formula, id(value))
        if key not in self._known:
            self._known[key] = formula.holds(value, self)
        return self._known[key]


class Formula:
    """`schema` and `keyword` say where it was written, for messages."""

    schema: Any = None
    keyword = ""

    def holds(self, value: Any, judge: Judge) -> bool:
        raise NotImplementedError

    @cached_property
    def negation(self) -> Formula:
        return Not(self, self.schema, self.keyword)

    def operands(self) -> tuple[Formula, ...]:
        """The formulas that speak of the same value."""
        return ()


class Leaf(Formula):
    """At most one shape for each kind of value. A kind without one is ruled out."""

    def __init__(self, shapes: dict[Kind, Shape], schema: Any = None, keyword: str = "") -> None:
        self.shapes, self.schema, self.keyword = shapes, schema, keyword

    def holds(self, value: Any, judge: Judge) -> bool:
        shape = self.shapes.get(KIND_OF[type(value)])
        if shape is None or not shape.holds(value, judge):
            return False
        return not shape.guards or all(judge(guard, value) for guard in shape.guards)


class Junction(Formula):
    def __init__(self, parts: tuple[Formula, ...], schema: Any = None, keyword: str = "") -> None:
        self.parts, self.schema, self.keyword = parts, schema, keyword

    def operands(self) -> tuple[Formula, ...]:
        return self.parts


class AllOf(Junction):
    def holds(self, value: Any, judge: Judge) -> bool:
        return all(judge(part, value) for part in self.parts)


class AnyOf(Junction):
    def holds(self, value: Any, judge: Judge) -> bool:
        return any(judge(part, value) for part in self.parts)


class OneOf(Junction):
    def holds(self, value: Any, judge: Judge) -> bool:
        # Surely: one surely holds, and no other may. Perhaps: one may hold, and no other surely does.
        holding = [part for part in self.parts if judge(part, value)]
        rivals = [part for part in self.parts if judge.opposite(part, value)] if holding else []
        return bool(holding) and len(rivals) <= 1


class Not(Formula):
    def __init__(self, part: Formula, schema: Any = None, keyword: str = "") -> None:
        self.part, self.schema, self.keyword = part, schema, keyword
        self.negation = part

    def holds(self, value: Any, judge: Judge) -> bool:
        return not judge.opposite(self.part, value)

    def operands(self) -> tuple[Formula, ...]:
        return (self.part,)


class Reference(Formula):
    """Stands for a formula that is read later, which lets formulas be recursive."""

    target: Formula

    def __init__(self, schema: Any, keyword: str) -> None:
        self.schema, self.keyword = schema, keyword

    def holds(self, value: Any, judge: Judge) -> bool:
        return judge(self.target, value)

    def operands(self) -> tuple[Formula, ...]:
        return (self.target,)


class Derived(Formula):
    """A rule for one kind of value that can be worked out only once the whole schema is read."""

    def __init__(self, kind: Kind, derive: Callable[[], Formula], schema: Any, keyword: str) -> None:
        self.kind, self._derive, self.schema, self.keyword = kind, derive, schema, keyword
        self._target: Formula | None = None

    @property
    def target(self) -> Formula:
        # Python 3.11's cached_property would hold one lock for all threads while this one gives way.
        self._target = self._target or self._derive()
        return self._target

    def holds(self, value: Any, judge: Judge) -> bool:
        return KIND_OF[type(value)] != self.kind or judge(self.target, value)


class Opaque(Formula):
    """A test that no shape describes, so that it can only be a guard."""

    def __init__(self, test: Callable[[Any, bool], bool], schema: Any = None, keyword: str = "") -> None:
        self._test, self.schema, self.keyword = test, schema, keyword

    def holds(self, value: Any, judge: Judge) -> bool:
        return self._test(value, judge.perhaps)


class Parsed(Opaque):
    """A string that a Lark grammar accepts. A mask can steer by one of these, unlike by other guards."""

    def __init__(self, grammar: LarkGrammar, schema: Any, keyword: str) -> None:
        super().__init__(lambda value, perhaps: type(value) is not str or grammar.matches(value), schema, keyword)
        self.grammar = grammar


# Perhaps true of any value, and surely of none. What it guards is never written, yet never taken for absent.
DOUBTFUL = Opaque(lambda value, perhaps: perhaps)
DOUBTFUL.negation = DOUBTFUL
ANYTHING = AllOf(())
NEVER = AnyOf(())
ANYTHING.negation, NEVER.negation = NEVER, ANYTHING


def resolved(formula: Formula) -> Formula:
    while type(formula) is Reference:
        formula = formula.target
    return formula


def in_place(formula: Formula) -> list[Formula]:
    """The formula, and all within it that speak of the same value."""
    found, seen = [formula], {formula}
    for each in found:
        found += [operand for operand in each.operands() if operand not in seen]
        seen.update(each.operands())
    return found


def hardest(formula: Formula) -> tuple[Any, str]:
    """The subschema and keyword that most likely made a formula need a guard."""
    source = next((each for each in in_place(formula) if each.keyword in ("oneOf", "not", "if")), formula)
    return source.schema, source.keyword
