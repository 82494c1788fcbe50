"""A lexeme is a language with a spelling. Its states are built as they are visited, and serve every grammar."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from strictcall.grammars.languages import lengths
from strictcall.grammars.languages.language import Language, Strings
from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.masks.positions import Found, Step, Then
from strictcall.grammars.masks.scan import Machine, Scratch, need, scan
from strictcall.grammars.masks.slices import slice_columns, slices_without
from strictcall.grammars.masks.spelling import BETWEEN, CLOSE, DEAD, FIRST_ATOM, Style, spelling_for
from strictcall.grammars.masks.subtrie import NO_TOKENS, Subtrie, TokenSet
from strictcall.grammars.pace import give_way

LASTING_LENGTH = 32  # counts and texts up to this length come again, so their states are cached

Ends = tuple[int, ...]
Split = tuple[TokenSet, Subtrie | None]  # the tokens that stay inside, and what remains of those that leave


class Lexeme:
    """A quoted lexeme ends at its quote. Another ends as soon as it can or, given `endings`, before one of those."""

    def __init__(self, language: Language, style: Style, endings: frozenset[int] | None, min_length: int) -> None:
        give_way()
        spelling, columns = spelling_for(language, style)
        self.language, self.endings = language, endings or frozenset()
        ending_flags = np.zeros(256, bool)
        ending_flags[list(self.endings)] = True
        self.machine = Machine(
            spelling=spelling.table,
            atom_starts=spelling.atom_starts,
            atoms=spelling.atoms,
            columns=columns,
            moves=language.moves,
            accepting=language.accepting,
            overshoots=lengths.overshoots(language, min_length),
            endings=ending_flags,
            slice_columns=slice_columns(language),
            whole_slices=slices_without(style.quote if endings is None else endings) if style.quote or endings else 0,
            looks_ahead=endings is not None,
            quoted=bool(style.quote),
        )
        self.nbytes = 3000 + language.nbytes + self.machine.overshoots.nbytes
        self.opening = spelling.start if style.quote else None
        self.endless = bool((language.moves.max(axis=1) >= 0).all())  # endlessly many ways lead on from every state
        self._states: dict[tuple[int, int], State] = {}
        self.start = self.state(0, spelling.start)

    def state(self, state: int, inside: int) -> State:
        return self._states.get((state, inside)) or self._states.setdefault((state, inside), State(self, state, inside))


def start_of(strings: Strings, style: Style, endings: frozenset[int] | None = None) -> State | Counted:
    """The node that reads one of these strings, of which there must be some."""
    language, low, high = strings
    rows = len(lengths.overshoots(language, low)) if low and not language.is_everything else 1
    start = language.derived(Lexeme, style, endings, rows - 1).start
    return Counted(start, low, ENDLESS if high is None else high) if low or high is not None else start


def _feed(self: State | Counted, at: int, then: Then, step: Step) -> None:
    target, ends = self.run(step.data, at)
    for end in ends:
        step.go_on(then.built or then.ahead(), end)
    if target is not None:
        step.positions.append((target, then))


def _collect(self: State | Counted, trie: Subtrie, then: Then, found: Found) -> None:
    inside, rest = trie.memo.get(self) or self.split(trie)
    if inside is not NO_TOKENS:
        found.sets.append(inside)
    if rest is not None:
        found.go_on(then, rest)


class _Moves(dict[int, "State | None"]):
    __slots__ = ("source",)
    source: State

    def __missing__(self, byte: int) -> State | None:
        target = self[byte] = self.source.find_move(byte)
        return target


class State:
    """A state of the language's automaton, and one of the spelling's."""

    __slots__ = ("accepting", "counts", "endings", "endless", "final", "inside", "lexeme", "moves", "needs", "state")
    nbytes = 0

    def __init__(self, lexeme: Lexeme, state: int, inside: int) -> None:
        machine = lexeme.machine
        self.lexeme, self.state, self.inside = lexeme, state, inside
        self.accepting = inside == (CLOSE if machine.quoted else BETWEEN) and machine.accepting.item(state)
        self.final = self.accepting and not machine.looks_ahead
        self.endings = lexeme.endings if self.accepting else frozenset()
        self.endless = lexeme.endless
        self.counts = inside != lexeme.opening  # the opening quote is no character
        self.needs: dict[int, int] = {}
        self.moves = _Moves()
        self.moves.source = self

    def find_move(self, byte: int) -> State | None:
        machine, state = self.lexeme.machine, self.state
        entry = DEAD if self.final else machine.spelling.item(self.inside, byte)
        if entry <= FIRST_ATOM:
            state, entry = machine.moves.item(state, machine.columns.item(FIRST_ATOM - entry)), BETWEEN
        if state < 0 or entry == DEAD or (entry == CLOSE and not machine.accepting.item(state)):
            return None
        target = self.lexeme.state(state, entry)
        return target if entry <= BETWEEN or target.need(0) < ENDLESS else None

    def need(self, short: int) -> int:
        """The fewest characters that finish the lexeme, if it still lacks `short`."""
        if self.final:
            return ENDLESS if short else 0
        clipped = min(short, len(self.lexeme.machine.overshoots))
        if clipped not in self.needs:
            self.needs[clipped] = need(self.lexeme.machine, self.state, self.inside, clipped)
        return self.needs[clipped] + short - clipped

    def step(self, byte: int) -> State | None:
        return self.moves[byte]

    def run(self, data: bytes, at: int) -> tuple[State | None, Ends]:
        """The state after `data[at:]`, if that stays inside, and each offset at which the lexeme can end."""
        if not data:
            return None, (0,) * self.accepting
        state = self
        ends: Ends = ()
        for byte in data[at:]:
            if byte in state.endings:
                ends += (at,)
            target = state.moves[byte]
            if target is None:
                return None, ends
            state, at = target, at + 1
            if state.final:
                return None, (at,)
        return state, ends

    def outgrows(self, words: Iterable[bytes]) -> bool:
        """Whether every way along these words surely has a way off them."""
        return self.endless

    def split(self, trie: Subtrie) -> Split:
        return trie.memo.get(self) or trie.remember(self, self.scan(trie, 0, ENDLESS)[0])

    def scan(self, trie: Subtrie, short: int, room: int) -> tuple[Split, int]:
        """Also the most room that any token takes."""
        give_way()
        shared, machine = trie.shared, self.lexeme.machine
        leaves = np.empty(trie.span, np.int32)
        path = np.empty((shared.trie.longest + 1, 3), np.int32)
        out = Scratch(np.zeros(shared.row_bytes, np.uint8), np.empty(shared.LISTED, np.int32), leaves, path)
        arguments = (self.state, self.inside, short, min(room, ENDLESS - 1))
        stayed, left, worst = scan(shared.trie.arrays, trie.nodes, machine, *arguments, out)
        shared.hold(self.lexeme, self.lexeme.nbytes)
        inside = shared.bit_set(out.bits) if stayed > shared.LISTED else shared.token_set(out.listed[:stayed].tolist())
        return (inside, shared.subtrie(leaves[:left].tolist())), worst

    feed, collect = _feed, _collect


class Counted(NamedTuple):
    """A lexeme's state, with how many characters it still lacks and how many more it has room for."""

    state: State
    short: int
    room: int

    @property
    def nbytes(self) -> int | None:
        return None if self.short > LASTING_LENGTH or 4 * LASTING_LENGTH < self.room < ENDLESS else 0

    @property
    def accepting(self) -> bool:
        return self.state.accepting and not self.short

    @property
    def endless(self) -> bool:
        return self.room == ENDLESS and self.state.endless

    def step(self, byte: int) -> State | Counted | None:
        state = self.state.moves[byte]
        return state and self._moved(state, state.inside == BETWEEN and self.state.counts)

    def _moved(self, state: State, count: int) -> State | Counted | None:
        short, room = max(self.short - count, 0), self.room
        if room == ENDLESS:
            return state if not short else Counted(state, short, room) if state.need(short) < ENDLESS else None
        return Counted(state, short, room - count) if state.need(short) <= room - count else None

    def run(self, data: bytes, at: int) -> tuple[State | Counted | None, Ends]:
        if not data:
            return None, (0,) * self.accepting
        (state, short, room), count = self, 0
        ends: Ends = ()
        for byte in data[at:]:
            if byte in state.endings and short <= count <= room:
                ends += (at,)
            target = state.moves[byte]
            if target is None:
                return None, ends
            if target.inside == BETWEEN and state.counts:
                count += 1
            state, at = target, at + 1
            if state.final:
                return None, (at,) if short <= count <= room else ()
        return self._moved(state, count), ends

    def outgrows(self, words: Iterable[bytes]) -> bool:
        is_free = self.state.lexeme.language.is_everything
        return self.endless or (is_free and self.room > max(map(len, words), default=0))

    def split(self, trie: Subtrie) -> Split:
        state, short, room = self
        if short:  # no token reaches a bound that is far away, so all such counts share one split
            far = max(short - trie.shared.trie.longest - len(state.lexeme.machine.overshoots) - 1, 0)
            short, room = short - far, room - far
        split, worst = trie.memo.get((state, short)) or trie.remember((state, short), state.scan(trie, short, ENDLESS))
        if room >= worst:
            return split
        key = (state, short, room)
        return trie.memo.get(key) or trie.remember(key, state.scan(trie, short, room)[0])

    def feed(self, at: int, then: Then, step: Step) -> None:
        _feed(self, at, then, step)

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        _collect(self, trie, then, found)
