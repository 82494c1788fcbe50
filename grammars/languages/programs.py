"""From the tree of a pattern to its language, by way of a program (see `subsets`)."""

from functools import lru_cache
from itertools import chain

import numpy as np

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages import lookarounds, tables
from strictcall.grammars.languages.characters import ANY, Characters
from strictcall.grammars.languages.language import CODE_POINTS, Language
from strictcall.grammars.languages.lookarounds import FIRST_LOOK, HERE, Budget
from strictcall.grammars.languages.subsets import AT_END, AT_START, FREE, MATCH, determinise
from strictcall.grammars.languages.syntax import Anchor, Choice, Look, Node, Repeat, Series

MAX_INSTRUCTIONS = 100_000
MAX_ALPHABET_CELLS = 1 << 22  # Sets times ranges.
ROOMS = (1 << 12, 1 << 15, 1 << 18, 1 << 21)  # Most patterns fit the first, which is cheap to allocate.

_ANY_TEXT = Repeat(ANY, 0, None)


def language_of(items: tuple[Node, ...], budget: Budget) -> Language:
    """The strings that hold a match of these items, one after another."""
    return _Program(budget).language(items if items[:1] == (Anchor.START,) else (_ANY_TEXT, *items))


def _places(assertion: Look | Anchor, budget: Budget) -> Language:
    """The strings with one `HERE` in them, at a place where the assertion holds."""
    if isinstance(assertion, Anchor):
        return _anchor_places(assertion)
    items = (assertion.body, HERE) if assertion.behind else (HERE, assertion.body)
    places = _Program(budget, marked=True).language((_ANY_TEXT, *items))
    return _anchor_places(None) - places if assertion.negated else places


@lru_cache
def _anchor_places(anchor: Anchor | None) -> Language:
    """The places of an anchor, or every place for None."""
    before = () if anchor is Anchor.START else (_ANY_TEXT,)
    after = (Anchor.END,) if anchor is Anchor.END else ()
    return _Program(Budget()).language((*before, HERE, *after))


class _Program:
    """Writes one program, numbering its sets and its assertions on the way."""

    def __init__(self, budget: Budget, marked: bool = False) -> None:
        self.budget = budget
        self.marked = marked  # `HERE` is among the characters, and would mislead AT_START and AT_END.
        self.sets: dict[Characters, int] = {ANY: 0}
        self.assertions: dict[Look | Anchor, int] = {}

    def language(self, items: tuple[Node, ...]) -> Language:
        code = [*self.series(items), MATCH, 0, 0]
        if self.assertions:
            places = [_places(assertion, self.budget) for assertion in self.assertions]
            code = lookarounds.resolve(code, self.sets, places, self.budget)
        cuts = sorted({0, CODE_POINTS}.union(*self.sets))[:-1]
        if len(cuts) * len(self.sets) <= MAX_ALPHABET_CELLS:
            numbers = cuts + code
            for members in self.sets:
                numbers += members
                numbers.append(-1)
            data = np.array(numbers, np.int32)
            for room in ROOMS:
                self.budget.spend(len(numbers) // 16 + room // 64 + len(cuts) * len(self.sets) // 256)
                table = determinise(data, len(cuts), len(self.sets), len(code) // 3, room)
                if len(table):
                    return Language(tables.minimise(table))
        raise TooLarge("the pattern needs too large an automaton")

    def label(self, members: Characters) -> int:
        return self.sets.setdefault(members, len(self.sets))

    def emit(self, node: Node) -> list[int]:
        if isinstance(node, tuple):
            return [self.label(node), 1, 0]
        if isinstance(node, Repeat):
            return self.repeat(node)
        if isinstance(node, Series):
            return self.series(node.items)
        if isinstance(node, Choice):
            return self.choice(node.options)
        if isinstance(node, Anchor) and not self.marked:
            return [AT_START if node is Anchor.START else AT_END, 1, 0]
        return [FIRST_LOOK - self.assertions.setdefault(node, len(self.assertions)), 1, 0]

    def series(self, items: tuple[Node, ...]) -> list[int]:
        code: list[int] = []
        for item in items:
            code += self.emit(item)
            _check_size(len(code) // 3)
        return code

    def choice(self, options: tuple[Node, ...]) -> list[int]:
        bodies, left = [], -2
        for option in options:
            bodies.append(self.emit(option))
            left += len(bodies[-1]) // 3 + 2
            _check_size(left)
        code: list[int] = []
        for body in bodies[:-1]:
            size = len(body) // 3 + 2
            left -= size
            code += [FREE, 1, size, *body, FREE, left + 1, 0]
        return code + bodies[-1]

    def repeat(self, node: Repeat) -> list[int]:
        if node.most == 0:
            return []
        body = self.emit(node.body)
        size, single = len(body) // 3, isinstance(node.body, tuple)
        _check_size((size + (not single)) * (node.most or node.least))
        if node.most is None:
            if single:
                return [*body * node.least, body[0], 0, 1]
            loop = [*body, FREE, 1, -size]
            return body * (node.least - 1) + loop if node.least else [FREE, 1, size + 2, *loop]
        left = range(node.most - node.least, 0, -1)
        copies = ((body[0], 1, n) for n in left) if single else ((FREE, 1, n * (size + 1), *body) for n in left)
        return [*body * node.least, *chain.from_iterable(copies)]


def _check_size(instructions: int) -> None:
    if instructions > MAX_INSTRUCTIONS:
        raise TooLarge(f"with its counts written out, the pattern has more than {MAX_INSTRUCTIONS:,} parts")
