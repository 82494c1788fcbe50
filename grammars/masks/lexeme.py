"""A lexeme is a language with a spelling. Its states are built as they are visited, and serve every grammar."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from strictcall.grammars.languages import lengths
from strictcall.grammars.languages.language import Language, Strings
from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.masks.positions import Found, Step, Then
from strictcall.grammars.masks.scan import Machine, need, pack, scan
from strictcall.grammars.masks.spelling import BETWEEN, CLOSE, DEAD, FIRST_ATOM, Style, spelling_for
from strictcall.grammars.masks.subtrie import Subtrie, TokenSet

LASTING_LENGTH = 32  # counts and texts up to this length come again, so their states are cached

Split = tuple[TokenSet, Subtrie | None]  # the tokens that stay inside, and what remains of those that leave


class Lexeme:
    """A quoted lexeme ends at its quote. Another ends as soon as it can or, given `endings`, before one of those."""

    def __init__(self, language: Language, style: Style, endings: frozenset[int] | None, min_length: int) -> None:
        spelling, columns = spelling_for(language, style)
        self.language, self.endings = language, endings or frozenset()
        ending_flags = np.zeros(256, bool)
        ending_flags[list(self.endings)] = True
        self.machine = Machine(
            *(spelling.table, spelling.atom_starts, spelling.atoms, columns),
            *(language.moves, language.accepting, lengths.overshoots(language, min_length)),
            *(ending_flags, endings is not None, style is not Style.RAW),
        )
        self.opening = None if style is Style.RAW else spelling.start
        self._states: dict[tuple[int, int], State] = {}
        self.start = self.state(0, spelling.start)

    def state(self, state: int, inside: int) -> State:
        return self._states.get((state, inside)) or self._states.setdefault((state, inside), State(self, state, inside))

    @cached_property
    def endless(self) -> bool:
        """Whether there are endlessly many ways on from every state."""
        return bool((self.language.moves >= 0).any(axis=1).all())


@lru_cache(maxsize=1024)
def _lexeme(language: Language, style: Style, endings: frozenset[int] | None, min_length: int) -> Lexeme:
    return Lexeme(language, style, endings, min_length)


def start_of(strings: Strings, style: Style, endings: frozenset[int] | None = None) -> State | Counted:
    """The node that reads one of these strings, of which there must be some."""
    language, low, high = strings
    start = _lexeme(language, style, endings, 0 if language.is_everything else low).start
    return Counted(start, low, ENDLESS if high is None else high) if low or high is not None else start


class _Moves(dict[int, "State | None"]):
    __slots__ = ("source",)
    source: State

    def __missing__(self, byte: int) -> State | None:
        target = self[byte] = self.source.find_move(byte)
        return target


class State:
    """A state of the language's automaton, and one of the spelling's."""

    __slots__ = ("accepting", "counts", "endings", "final", "inside", "lexeme", "moves", "needs", "state")
    lasting = True

    def __init__(self, lexeme: Lexeme, state: int, inside: int) -> None:
        machine = lexeme.machine
        self.lexeme, self.state, self.inside = lexeme, state, inside
        self.accepting = inside == (CLOSE if machine.quoted else BETWEEN) and machine.accepting.item(state)
        self.final = self.accepting and not machine.looks_ahead
        self.endings = lexeme.endings if self.accepting else frozenset()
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

    @property
    def endless(self) -> bool:
        return self.lexeme.endless

    def feed(self, at: int, then: Then, step: Step) -> None:
        state, data = self, step.data
        if not data:
            if self.accepting:
                step.resume(then, 0)
            return
        for byte in data[at:]:
            if byte in state.endings:
                step.resume(then, at)
            target = state.moves[byte]
            if target is None:
                return
            state, at = target, at + 1
            if state.final:
                step.resume(then, at)
                return
        step.positions.append((state, then))

    def spread(self, trie: Subtrie, found: Found) -> Subtrie | None:
        """Add the tokens that stay inside, and return what remains of those that leave."""
        inside, rest = trie.memo.get(self) or trie.remember(self, self.scan(trie, 0).split(trie, ENDLESS))
        found.sets.append(inside)
        return rest

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        rest = self.spread(trie, found)
        if rest is not None:
            found.resume(then, rest)

    def scan(self, trie: Subtrie, short: int) -> _Scan:
        whole = trie.shared.trie
        return _Scan(
            *scan(whole.arrays, whole.longest, trie.nodes, self.lexeme.machine, self.state, self.inside, short)
        )


class _Scan(NamedTuple):
    stays: np.ndarray
    leaves: np.ndarray
    worst: int

    def split(self, trie: Subtrie, room: int) -> Split:
        shared = trie.shared
        if len(self.stays) > shared.LISTED:
            inside = shared.bit_set(pack(self.stays, room, shared.row_bytes))
        else:
            inside = shared.token_set([token for token, cost in self.stays.tolist() if cost <= room])
        return inside, shared.subtrie([node for node, cost in self.leaves.tolist() if cost <= room])


class Counted(NamedTuple):
    """A lexeme's state, with how many characters it still lacks and how many more it has room for."""

    state: State
    short: int
    room: int

    @property
    def lasting(self) -> bool:
        return self.short <= LASTING_LENGTH and (self.room <= 4 * LASTING_LENGTH or self.room == ENDLESS)

    @property
    def accepting(self) -> bool:
        return self.state.accepting and not self.short

    @property
    def final(self) -> bool:
        return self.state.final

    @property
    def endings(self) -> frozenset[int]:
        return self.state.endings

    @property
    def endless(self) -> bool:
        return self.room == ENDLESS and self.state.endless

    def step(self, byte: int) -> Counted | None:
        source, short, room = self
        state = source.moves[byte]
        if state is None:
            return None
        if state.inside == BETWEEN and source.counts:
            short, room = short and short - 1, room if room == ENDLESS else room - 1
        return Counted(state, short, room) if state.need(short) <= min(room, ENDLESS - 1) else None

    def feed(self, at: int, then: Then, step: Step) -> None:
        (state, short, room), data = self, step.data
        if not data:
            if self.accepting:
                step.resume(then, 0)
            return
        for byte in data[at:]:
            if byte in state.endings and not short:
                step.resume(then, at)
            target = state.moves[byte]
            if target is None:
                return
            if target.inside == BETWEEN and state.counts:
                short, room = short and short - 1, room if room == ENDLESS else room - 1
            state, at = target, at + 1
            if state.final:
                if not short and room >= 0:
                    step.resume(then, at)
                return
        if state.need(short) <= min(room, ENDLESS - 1):
            step.positions.append((Counted(state, short, room) if short or room < ENDLESS else state, then))

    def spread(self, trie: Subtrie, found: Found) -> Subtrie | None:
        state, short, room = self
        # No token reaches a bound that is far away, so all such counts share one split.
        far = short - min(short, trie.shared.trie.longest + len(state.lexeme.machine.overshoots) + 1)
        short, room = short - far, room - far
        costs = trie.memo.get((state, short))
        if costs is None:
            stays, leaves, worst = state.scan(trie, short)
            costs = trie.remember((state, short), _Scan(stays.copy(), leaves.copy(), worst), stays.nbytes)
        key = (state, short, min(room, costs.worst))
        inside, rest = trie.memo.get(key) or trie.remember(key, costs.split(trie, key[2]))
        found.sets.append(inside)
        return rest

    def collect(self, trie: Subtrie, then: Then, found: Found) -> None:
        rest = self.spread(trie, found)
        if rest is not None:
            found.resume(then, rest)
