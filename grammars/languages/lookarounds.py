"""Rewrites a program that has lookaheads, lookbehinds and word boundaries into one that has none.

An assertion is given as the language of its places: the strings in which `HERE` marks a place where it holds.
Its automaton follows the text from the start. Where the program passes the assertion, a copy of the automaton
reads `HERE` and becomes a promise: it must accept the rest of the text. The new program has the instructions of the
old one once for each `_Watch` that they can be reached with.
"""

from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages.characters import ANY, Characters, intersection, union
from strictcall.grammars.languages.language import SURROGATES, Language
from strictcall.grammars.languages.subsets import AT_END, FREE, MATCH
from strictcall.grammars.languages.tables import DEAD
from strictcall.grammars.pace import give_way

HERE: Characters = (SURROGATES.start, SURROGATES.start + 1)  # No text holds a surrogate.
FIRST_LOOK = MATCH - 1  # Assertion n has the label FIRST_LOOK - n.
MAX_WORK = 200_000


class Budget:
    """The work left for one pattern, over all its automata. A unit is about a microsecond."""

    def __init__(self) -> None:
        self.left = MAX_WORK

    def spend(self, work: int) -> None:
        if (self.left - work) >> 8 != self.left >> 8:
            give_way()
        self.left -= work
        if self.left < 0:
            raise TooLarge("the pattern needs too large an automaton")


class _Watch(NamedTuple):
    followers: tuple[int, ...]  # A state for each assertion.
    promises: frozenset[int]


class _Assertions:
    """The automata of all assertions, as one table."""

    def __init__(self, places: list[Language], budget: Budget) -> None:
        self.budget = budget
        cuts = sorted({*HERE, *ANY}.union(*(language.cuts for language in places)))
        budget.spend(len(cuts) * len(places))
        spans: dict[tuple[int, ...], list[Characters]] = {}
        for start, stop in pairwise(cuts):
            if start not in SURROGATES:
                spans.setdefault(_columns_at(places, start), []).append((start, stop))
        columns = [_columns_at(places, HERE[0]), *spans]
        self.columns = [union(parts) for parts in spans.values()]

        self.starts: list[int] = []
        self.accepting: list[bool] = []
        self.on_here: list[int] = []
        self.moves: list[list[int]] = []
        for index, language in enumerate(places):
            budget.spend(len(language.moves) * len(columns) // 4)
            first = len(self.moves)
            self.starts.append(first)
            self.accepting += language.accepting.tolist()
            for row in language.moves[:, [column[index] for column in columns]].tolist():
                on_here, *moves = (DEAD if target == DEAD else first + target for target in row)
                self.on_here.append(on_here)
                self.moves.append(moves)
        self.kept = {state for state, row in enumerate(self.moves) if self.accepting[state] and set(row) == {state}}
        self.on_here.append(DEAD)  # A follower may die, and DEAD indexes the last row.
        self.moves.append([DEAD] * len(self.columns))
        self._parts: dict[Characters, list[Characters]] = {}

    def after_assertion(self, watch: _Watch, index: int) -> _Watch | None:
        promise = self.on_here[watch.followers[index]]
        return None if promise == DEAD else _Watch(watch.followers, (watch.promises | {promise}) - self.kept)

    def after_character(self, watch: _Watch, members: Characters) -> list[tuple[Characters, _Watch]]:
        """Split a set by where its characters lead."""
        if members == HERE:  # The mark of an enclosing assertion is no part of the text.
            return [(HERE, watch)]
        if members not in self._parts:
            self.budget.spend(sum(len(members) + len(column) + 10 for column in self.columns))
            self._parts[members] = [intersection(members, column) for column in self.columns]
        self.budget.spend(len(self.columns) // 8)
        outcomes = []
        for column, part in enumerate(self._parts[members]):
            if part:
                self.budget.spend(3 + (len(watch.followers) + len(watch.promises) + len(part) // 16) // 4)
                promises = frozenset([self.moves[state][column] for state in watch.promises]) - self.kept
                if DEAD not in promises:
                    followers = tuple([self.moves[state][column] for state in watch.followers])
                    outcomes.append((part, _Watch(followers, promises)))
        return outcomes


def _columns_at(languages: list[Language], code: int) -> tuple[int, ...]:
    return tuple(language.classes[bisect_right(language.cuts, code) - 1] for language in languages)


def resolve(code: list[int], sets: dict[Characters, int], places: list[Language], budget: Budget) -> list[int]:
    """The same program without assertions. Adds the sets that it needs to `sets`."""
    assertions, old_sets = _Assertions(places, budget), list(sets)
    matched = (len(code) // 3 - 1, _Watch((), frozenset()))
    threads = [(0, _Watch(tuple(assertions.starts), frozenset())), matched]
    numbers = {thread: number for number, thread in enumerate(threads)}
    addresses: list[int] = []
    edges: list[tuple[int, int, int]] = []  # Instructions, but with the number of a thread in place of a step.
    for at, watch in threads:
        label, step, skip = code[3 * at : 3 * at + 3]
        ways = [(FREE, (at + skip, watch))] if skip else []
        if label == MATCH and not watch.promises:
            ways.append((MATCH if (at, watch) == matched else FREE, matched))
        elif label == MATCH or label >= 0:
            for part, after in assertions.after_character(watch, ANY if label == MATCH else old_sets[label]):
                ways.append((sets.setdefault(part, len(sets)), (at + step, after)))
            if label == MATCH and all(assertions.accepting[state] for state in watch.promises):
                ways.append((AT_END, matched))
        elif label > FIRST_LOOK:
            ways.append((label, (at + step, watch)))
        elif passed := assertions.after_assertion(watch, FIRST_LOOK - label):
            ways.append((FREE, (at + step, passed)))

        budget.spend(2 + len(ways) + (len(watch.followers) + len(watch.promises)) // 8)
        addresses.append(len(edges))
        for index, (label, thread) in enumerate(ways or [(FREE, (at, watch))], 1):
            if numbers.setdefault(thread, len(threads)) == len(threads):
                threads.append(thread)
            edges.append((label, numbers[thread], index < len(ways)))
    return [
        number for at, (label, thread, skip) in enumerate(edges) for number in (label, addresses[thread] - at, skip)
    ]
