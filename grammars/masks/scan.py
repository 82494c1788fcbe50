"""The walk of one lexeme over the vocabulary, in Numba."""

from typing import NamedTuple

import numpy as np
from numba import njit

from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.masks.spelling import BETWEEN, CLOSE, DEAD, FIRST_ATOM
from strictcall.grammars.masks.trie import ROOT, TrieArrays


class Machine(NamedTuple):
    """A language's automaton behind a spelling's."""

    spelling: np.ndarray
    atom_starts: np.ndarray
    atoms: np.ndarray
    columns: np.ndarray
    moves: np.ndarray
    accepting: np.ndarray
    overshoots: np.ndarray
    endings: np.ndarray  # bool [256]: the bytes that may follow a lexeme that only ends by looking ahead
    looks_ahead: bool
    quoted: bool


@njit(cache=True, nogil=True)
def need(machine: Machine, state: int, inside: int, short: int) -> int:
    """The fewest characters that finish the lexeme, if it still lacks `short`; ENDLESS or more if none do.

    `inside` is the spelling's state: a character that is begun counts as one more, whatever it becomes.
    """
    first, last = machine.atom_starts[inside], machine.atom_starts[inside + 1]
    rows = len(machine.overshoots)
    if first == last:
        return short + machine.overshoots[min(short, rows - 1), state]
    short = max(short - 1, 0)
    least = ENDLESS
    for index in range(first, last):
        target = machine.moves[state, machine.columns[machine.atoms[index]]]
        if target >= 0:
            least = min(least, machine.overshoots[min(short, rows - 1), target])
    return 1 + short + least


@njit(cache=True, nogil=True)
def scan(
    trie: TrieArrays, longest: int, starts: np.ndarray, machine: Machine, state: int, inside: int, short: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Walk below each start node. Gives rows of (token, cost) that stay inside and (node, cost) that leave.

    A cost is the least room, in characters, that the lexeme's length must still have. Last comes the greatest.
    """
    labels, depths, ends, token_starts, tokens = trie.labels, trie.depths, trie.ends, trie.token_starts, trie.tokens
    spelling, columns, moves, overshoots = machine.spelling, machine.columns, machine.moves, machine.overshoots
    capacity = 1
    for start in starts:
        capacity += ends[start] - start + token_starts[ends[start]] - token_starts[start]
    stays, leaves = np.empty((capacity, 2), np.int32), np.empty((capacity, 2), np.int32)
    stayed = left = worst = 0
    path = np.empty((longest + 1, 3), np.int32)  # state, spelling state and characters, by depth
    may_end = machine.looks_ahead and inside == BETWEEN and machine.accepting[state] and short == 0

    for start in starts:
        if may_end and _may_go_on(trie, start, machine.endings):
            leaves[left, 0], leaves[left, 1] = start, 0
            left += 1
        path[depths[start], 0], path[depths[start], 1], path[depths[start], 2] = state, inside, 0
        node, last = start + 1, ends[start]
        while node < last:
            depth = depths[node]
            at, count = path[depth - 1, 0], path[depth - 1, 2]
            entry = spelling[path[depth - 1, 1], labels[node]]
            if entry <= FIRST_ATOM:
                at, entry, count = moves[at, columns[FIRST_ATOM - entry]], BETWEEN, count + 1
            if at < 0 or entry == DEAD:
                node = ends[node]
                continue
            if (entry == CLOSE or (entry == BETWEEN and not machine.quoted)) and machine.accepting[at]:
                ended = not machine.looks_ahead
                if count >= short and (ended or _may_go_on(trie, node, machine.endings)):
                    leaves[left, 0], leaves[left, 1] = node, count
                    left += 1
                    worst = max(worst, count)
                entry = CLOSE if ended else entry
            if entry == CLOSE:
                node = ends[node]
                continue
            if token_starts[node] != token_starts[node + 1]:
                lacking = max(short - count, 0)
                if entry == BETWEEN:
                    cost = count + lacking + overshoots[min(lacking, len(overshoots) - 1), at]
                else:
                    cost = count + need(machine, at, entry, lacking)
                if cost < ENDLESS:
                    worst = max(worst, cost)
                    for index in range(token_starts[node], token_starts[node + 1]):
                        stays[stayed, 0], stays[stayed, 1] = tokens[index], cost
                        stayed += 1
            path[depth, 0], path[depth, 1], path[depth, 2] = at, entry, count
            node += 1
    return stays[:stayed], leaves[:left], worst


@njit(cache=True, nogil=True)
def _may_go_on(trie: TrieArrays, node: int, endings: np.ndarray) -> bool:
    """Whether leaving the lexeme here can add anything. At the root, a special token or the end may follow."""
    for edge in range(trie.child_starts[node], trie.child_starts[node + 1]):
        if endings[trie.labels[trie.children[edge]]]:
            return True
    return node == ROOT


@njit(cache=True, nogil=True)
def pack(stays: np.ndarray, room: int, size: int) -> np.ndarray:
    """The bit set, `size` bytes long, of the tokens that cost at most `room`."""
    bits = np.zeros(size, np.uint8)
    for row in range(len(stays)):
        if stays[row, 1] <= room:
            bits[stays[row, 0] >> 3] |= 1 << (stays[row, 0] & 7)
    return bits
