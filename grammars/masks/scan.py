"""The walk of one lexeme over the vocabulary, in Numba."""

from typing import NamedTuple

import numpy as np

from strictcall.grammars.languages.lengths import ENDLESS
from strictcall.grammars.languages.tables import helper, kernel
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
    slice_columns: np.ndarray
    whole_slices: int  # a bit for each slice within whose tokens the lexeme cannot end
    looks_ahead: bool
    quoted: bool


class Scratch(NamedTuple):
    bits: np.ndarray  # the tokens that stay inside
    listed: np.ndarray  # the same, if they fit
    leaves: np.ndarray
    path: np.ndarray  # state, spelling state and characters, by depth


@kernel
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


@kernel
def scan(
    trie: TrieArrays, starts: np.ndarray, machine: Machine, state: int, inside: int, short: int, room: int, out: Scratch
) -> tuple[int, int, int]:
    """Walk below each start node. Fills `out` with the tokens that stay inside and the nodes that leave.

    Returns how many there are of each, and the most room, in characters, that any of them takes.
    """
    labels, depths, ends, token_starts, tokens = trie.labels, trie.depths, trie.ends, trie.token_starts, trie.tokens
    spelling, columns, moves, overshoots = machine.spelling, machine.columns, machine.moves, machine.overshoots
    slices_below, accepting, endings, quoted = trie.slices_below, machine.accepting, machine.endings, machine.quoted
    bits, listed, leaves, path = out
    stayed = left = worst = 0
    undecided = 0xFF
    if inside == BETWEEN and starts[0] == ROOT:
        for index in range(len(machine.slice_columns)):
            if not machine.whole_slices >> index & 1:
                continue
            length, cost = _longest_in_slice(machine, index, state, short, room, trie.sliced.shape[1] - 1)
            undecided ^= (length >= 0) << index
            if length > 0:
                stayed, worst, members = stayed + len(listed) + 1, max(worst, cost), trie.sliced[index, length]
                for offset in range(len(bits)):
                    bits[offset] |= members[offset]

    for start in starts:
        may_end = machine.looks_ahead and inside == BETWEEN and accepting[state] and short == 0
        if may_end and _may_go_on(labels, ends, np.int64(start), endings):
            leaves[left] = start
            left += 1
        path[depths[start], 0], path[depths[start], 1], path[depths[start], 2] = state, inside, 0
        node, last = start + 1, ends[start]
        while node < last:
            if start == ROOT and not slices_below[node] & undecided:
                node = ends[node]
                continue
            depth = depths[node]
            at, count = path[depth - 1, 0], path[depth - 1, 2]
            entry = spelling[path[depth - 1, 1], labels[node]]
            if entry <= FIRST_ATOM:
                at, entry, count = moves[at, columns[FIRST_ATOM - entry]], BETWEEN, count + 1
            if at < 0 or entry == DEAD or count > room:
                node = ends[node]
                continue
            if (entry == CLOSE or (entry == BETWEEN and not quoted)) and accepting[at]:
                ended = not machine.looks_ahead
                if count >= short and (ended or _may_go_on(labels, ends, node, endings)):
                    leaves[left] = node
                    left, worst = left + 1, max(worst, count)
                entry = CLOSE if ended else entry
            if entry == CLOSE:
                node = ends[node]
                continue
            if token_starts[node] != token_starts[node + 1]:
                lacking = max(short - count, 0)
                if entry == BETWEEN:
                    cost = count + lacking + overshoots[min(lacking, len(overshoots) - 1), at]
                else:
                    cost = count + need(machine, np.int64(at), np.int64(entry), lacking)
                if cost <= room:
                    worst = max(worst, cost)
                    for index in range(token_starts[node], token_starts[node + 1]):
                        bits[tokens[index] >> 3] |= 1 << (tokens[index] & 7)
                        listed[min(stayed, len(listed) - 1)] = tokens[index]
                        stayed += 1
            path[depth, 0], path[depth, 1], path[depth, 2] = at, entry, count
            node += 1
    return stayed, left, worst


@helper
def _longest_in_slice(machine: Machine, index: int, state: int, short: int, room: int, most: int) -> tuple[int, int]:
    """The length up to which all words of a slice stay inside, and the room they take. -1 if length does not decide."""
    moves, overshoots, touched = machine.moves, machine.overshoots, machine.slice_columns[index]
    frontier = np.empty((3, len(moves)), np.int32)  # the states before and after a character, and when each was seen
    for each in range(len(moves)):
        frontier[2, each] = 0
    frontier[0, 0], size, worst = state, 1, 0
    for length in range(1, most + 1):
        lacking = max(short - length, 0)
        row, following, fits, fails = min(lacking, len(overshoots) - 1), 0, False, False
        for slot in range(size):
            for column in range(len(touched)):
                if touched[column]:
                    target = moves[frontier[1 - length % 2, slot], column]
                    if target < 0 or length + lacking + overshoots[row, target] > room:
                        fails = True
                    elif frontier[2, target] != length:
                        frontier[2, target], frontier[length % 2, following] = length, target
                        following, fits = following + 1, True
                        worst = max(worst, length + lacking + overshoots[row, target])
        if fails:
            return -1 if fits else length - 1, worst
        size = following
    return most, worst


@helper
def _may_go_on(labels: np.ndarray, ends: np.ndarray, node: int, endings: np.ndarray) -> bool:
    """Whether leaving the lexeme here can add anything. At the root, a special token or the end may follow."""
    child = node + 1
    while child < ends[node]:
        if endings[labels[child]]:
            return True
        child = ends[child]
    return node == ROOT
