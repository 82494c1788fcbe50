"""A compiled grammar: a cache of the states that parses have visited, each with its mask and its next states."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from strictcall.grammars.composition import Composer
from strictcall.grammars.forcing import forced_bytes, split_forced
from strictcall.grammars.masks import lexeme
from strictcall.grammars.masks.positions import Found, Position, Special, Step, after_special, ending_in, merged
from strictcall.grammars.masks.subtrie import Shared
from strictcall.grammars.pace import give_way
from strictcall.grammars.reader import Known, Reader
from strictcall.grammars.sketch import Sketch
from strictcall.grammars.vocabulary import Vocabulary

_STATE_BYTES, _POSITION_BYTES, _ENTRY_BYTES = 500, 1000, 90
_REPORT_BYTES = 64 << 10
_MOST_SINGLES = 24  # beyond this, a row of its own is quicker to write than a shared row and single bits
_RECENT_STATES, _CHECKPOINT_EVERY = 32, 256
_NO_LOOPS: set[int] = set()

Mask = tuple[memoryview, tuple[int, ...]]  # a row, mostly a shared one, and single tokens to allow as well


class State:
    __slots__ = ("complete", "forced", "lasting", "loops", "mask", "next", "positions")

    def __init__(self, positions: tuple[Position, ...]) -> None:
        self.positions = positions
        self.lasting = False  # whether it is cached
        self.next: dict[int, State] = {}
        self.loops = _NO_LOOPS  # tokens known to lead back here, shared by all states of one lexeme state
        self.mask: Mask | None = None
        self.complete: bool | None = None
        self.forced: tuple[bytes, tuple[Position, ...]] | None = None


class Grammar:
    """Safe to share between threads. `on_growth` is told now and then how many bytes the cache has gained."""

    def __init__(
        self, composer: Composer, vocabulary: Vocabulary, shared: Shared, on_growth: Callable[[Grammar, int], None]
    ) -> None:
        self.vocabulary, self._composer, self._shared, self._on_growth = vocabulary, composer, shared, on_growth
        self._stop = Special(vocabulary.stop_tokens)
        self._states: dict[tuple[Position, ...], State] = {}
        self._unreported = 0
        self._start: State | None = self._state(self.first_positions())
        self._first_with_captures: tuple[Position, ...] = ()
        self._known_readings: Known = {}
        self._readings_charged = 0
        self._special_tokens = vocabulary.stop_tokens.union(composer.token_ids)
        if not all(0 <= token < vocabulary.width for token in composer.token_ids):
            raise ValueError(f"token ids must lie within the mask's width of {vocabulary.width}")

    @cached_property
    def is_light(self) -> bool:
        """Whether it is so small and plain that no step can take long."""
        return self._composer.is_light()

    def matcher(self) -> Matcher:
        start = self._start = self._start or self._state(self.first_positions())
        return Matcher(self, start)

    def reader(self) -> Reader:
        first = self._first_with_captures = self._first_with_captures or self.first_positions(with_captures=True)
        known, charged = self._known_readings, self._readings_charged
        self._readings_charged = len(known)
        self._unreported += _POSITION_BYTES * max(len(known) - charged, 0)
        if self._unreported > _REPORT_BYTES:
            self._report_growth()
        return Reader(first, self.vocabulary, self._special_tokens, known)

    def first_positions(self, with_captures: bool = False) -> tuple[Position, ...]:
        """Built anew, with nothing cached behind them."""
        enter = self._composer.enter_with_captures if with_captures else self._composer.enter
        return merged(enter(ending_in(self._stop)))

    def forget(self) -> None:
        """Drop all that parses have built. Matchers that hold some of it go on unharmed."""
        states, self._states = self._states, {}
        self._start, self._first_with_captures, self._known_readings = None, (), {}
        for state in list(states.values()):
            state.next.clear()
            for _, then in state.positions:
                then.forget()
        self._composer.forget()

    def visit(self, text: bytes) -> None:
        """Find the mask at each byte of a text."""
        positions = self.first_positions()
        for byte in text:
            self.mask(State(positions))
            positions = merged(Step(positions, bytes([byte])).positions)

    def _state(self, positions: tuple[Position, ...]) -> State:
        state = self._states.get(positions)
        if state is None:
            state, size = State(positions), _STATE_BYTES
            for node, _ in positions:
                if (nbytes := node.nbytes) is None:
                    return state
                size += _POSITION_BYTES + nbytes
            state.lasting = True
            self._states[positions] = state
            self._unreported += size
        return state

    def read(self, positions: tuple[Position, ...], token: int) -> list[Position]:
        """The positions after a token, with no use of the cache."""
        text = self.vocabulary.spellings[token]
        try:
            after = Step(positions, text).positions if text else []
        except RecursionError:  # guarded values within each other, hundreds deep, are a dead end
            return []
        return after + after_special(positions, token) if token in self._special_tokens else after

    def follow(self, state: State, token: int) -> State | None:
        """The state after a token that the cache does not know."""
        positions = self.read(state.positions, token) if 0 <= token < self.vocabulary.width else None
        if not positions:
            return None
        target = self._state((positions[0],) if len(positions) == 1 else merged(positions))
        if target is state and self._loops_alone(state, token):
            state.loops.add(token)
            self._shared.size += _ENTRY_BYTES
        elif state.lasting and target.lasting:
            state.next[token] = target
            self._unreported += _ENTRY_BYTES
        if self._unreported > _REPORT_BYTES or self._shared.size > self._shared.reported + _REPORT_BYTES:
            self._report_growth()
        return target

    def _report_growth(self) -> None:
        grown, self._unreported = self._unreported, 0
        self._on_growth(self, grown)

    def _loops_alone(self, state: State, token: int) -> bool:
        """Whether the token stays within one lexeme state whatever follows, so that no schema need record it."""
        node = state.positions[0][0]
        if len(state.positions) > 1 or not isinstance(node, lexeme.State):
            return False
        if node.run(self.vocabulary.spellings[token], 0) != (node, ()):  # it may have left, and come back
            return False
        state.loops = self._shared.loops.setdefault(node, set())
        return True

    def mask(self, state: State) -> Mask:
        shared = self._shared
        try:
            found = Found(state.positions, shared.root)
        except RecursionError:
            return shared.row(()), ()
        row, singles = shared.row(tuple(found.sets)), (*found.tokens, *found.special)
        if found.doubts or len(singles) > _MOST_SINGLES:
            row = memoryview(bytearray(row))
            for token in singles:
                row[token >> 3] |= 1 << (token & 7)
            for token in found.doubts:
                give_way()
                if self.read(state.positions, token):
                    row[token >> 3] |= 1 << (token & 7)
                else:
                    row[token >> 3] &= ~(1 << (token & 7))
            singles = ()
            self._unreported += len(row) * state.lasting
        mask = state.mask = row, singles
        return mask

    def is_complete(self, state: State) -> bool:
        if state.complete is None:
            state.complete = any(node is self._stop for node, _ in Step(state.positions, b"").positions)
        return state.complete

    def forced_tokens(self, state: State, before: list[int]) -> list[int]:
        tokens: list[int] = []
        while True:
            if state.forced is None:
                state.forced = forced_bytes(state.positions)
            text, ends = state.forced
            special = _only_special(ends, self._stop)
            run = split_forced(text, ends, before + tokens, self.vocabulary, self._shared, special is not None)
            tokens += run
            if special is None or sum(len(self.vocabulary.spellings[token]) for token in run) < len(text):
                return tokens
            tokens.append(special)
            state = self._state(merged(self.read(ends, special)))


def _only_special(positions: tuple[Position, ...], stop: Special) -> int | None:
    """The token that must come next, if that is one given by its id. Stopping is left to the model."""
    nodes = [node for node, _ in positions]
    tokens = {token for node in nodes if isinstance(node, Special) for token in node.tokens}
    return (
        min(tokens)
        if len(tokens) == 1 and all(isinstance(node, Special) and node is not stop for node in nodes)
        else None
    )


class Matcher:
    """One parse. It is not for several threads at once."""

    __slots__ = ("_earlier", "_grammar", "_row", "_state", "_tokens", "_view")

    def __init__(self, grammar: Grammar, state: State) -> None:
        self._grammar, self._state = grammar, state
        self._earlier: list[State | None] = []  # what is None, rollback finds again
        self._tokens: list[int] = []
        self._row: Any = None

    def fill_mask(self, row: Any) -> None:
        """Overwrite an int32 array of `vocabulary.words` entries: token t is bit t % 32 of word t // 32."""
        if row is not self._row:
            view = memoryview(row).cast("B")
            if len(view) != 4 * self._grammar.vocabulary.words:
                raise ValueError(f"the row must hold {self._grammar.vocabulary.words} int32 words")
            self._row, self._view = row, view
        view = self._view
        view[:], singles = self._state.mask or self._grammar.mask(self._state)
        for token in singles:
            view[token >> 3] |= 1 << (token & 7)

    def advance(self, token: int) -> bool:
        """Take a token. False, and no change, if it is not allowed."""
        state = self._state
        target = state if token in state.loops else state.next.get(token) or self._grammar.follow(state, int(token))
        if target is None:
            return False
        if not state.lasting:
            self._thin_history(state)
        self._earlier.append(state)
        self._tokens.append(token)
        self._state = target
        return True

    def is_complete(self) -> bool:
        return self._grammar.is_complete(self._state)

    def rollback(self, count: int) -> None:
        """Undo the last `count` tokens."""
        if not 0 <= count <= len(self._earlier):
            raise ValueError(f"cannot roll back {count} of {len(self._earlier)} tokens")
        kept = known = len(self._tokens) - count
        if count:
            while (state := self._earlier[known]) is None:
                known -= 1
            again, self._state = self._tokens[known:kept], state
            del self._earlier[known:], self._tokens[known:]
            for token in again:
                self.advance(token)

    def _thin_history(self, leaving: State) -> None:
        """Such a state may hold all the text of a value. To keep every one would take quadratic room."""
        leaving.mask = None
        old = len(self._earlier) - _RECENT_STATES
        if old > 0 and old % _CHECKPOINT_EVERY:
            self._earlier[old] = None

    def sketch(self) -> Sketch:
        """A way to look ahead from here that leaves the matcher as it is."""
        return Sketch(self._state.positions)

    def forced_tokens(self) -> list[int]:
        """What must come next, split as the tokenizer would. An end that could merge with what follows is left out."""
        return self._grammar.forced_tokens(self._state, self._tokens[-8:])
