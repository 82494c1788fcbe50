"""Kernels over deterministic automata, each packed into one int32 array.

    ranges, states, columns, cuts[ranges], classes[ranges], accepting[states], moves[states * columns]

One array crosses into Numba cheaply, and its bytes are the automaton's identity. Columns are numbered in the order
in which ranges first use them. Plain loops stand in for NumPy calls, which take Numba seconds to compile.
"""

from typing import Any

import numpy as np

from strictcall.grammars.kernel_cache import cached_njit

_NO_C_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}  # Each wrapper takes time to compile.
_NO_WRAPPERS: dict[str, Any] = _NO_C_WRAPPER | {"no_cpython_wrapper": True}
kernel = cached_njit(nogil=True, **_NO_C_WRAPPER)
helper = cached_njit(**_NO_WRAPPERS)  # Only kernels call these.

HEADER = 3
DEAD = -1
MAX_STATES = 1 << 19
MAX_CELLS = 1 << 24
MAX_GROWTH = 1 << 21  # The cells by which a product may outgrow its two parts.

# Truth tables for `product`: bit (2 * in the first + in the second) says whether a string is in the result.
BOTH, EITHER, FIRST_ONLY = 0b1000, 0b1110, 0b0100


@cached_njit("int32[::1](int64, int64)")  # Without a signature, Numba compiles it anew for each literal value.
def filled(size: int, value: int) -> np.ndarray:
    array = np.empty(size, np.int32)
    for index in range(size):
        array[index] = value
    return array


@helper
def unpack(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    classes = HEADER + table[0]
    accepting = classes + table[0]
    moves = accepting + table[1]
    return table[HEADER:classes], table[classes:accepting], table[accepting:moves], table[moves:]


@helper
def pack(cuts: np.ndarray, classes: np.ndarray, accepting: np.ndarray, moves: np.ndarray) -> np.ndarray:
    table = np.empty(HEADER + 2 * len(cuts) + len(accepting) + len(moves), np.int32)
    table[0], table[1], table[2] = len(cuts), len(accepting), len(moves) // len(accepting)
    end = HEADER
    for part in (cuts, classes, accepting, moves):
        for index in range(len(part)):
            table[end + index] = part[index]
        end += len(part)
    return table


@kernel
def product(first: np.ndarray, second: np.ndarray, truth: int) -> np.ndarray:
    """Run two automata side by side. The result is not minimal, and is an empty array past the limits."""
    cuts_a, classes_a, accepting_a, moves_a = unpack(first)
    cuts_b, classes_b, accepting_b, moves_b = unpack(second)

    # A column of the result is a pair of columns. Pairs with the same first half are chained.
    most = len(cuts_a) + len(cuts_b)
    cuts, classes = filled(most, 0), filled(most, 0)
    column_a, column_b, chain, heads = filled(most, 0), filled(most, 0), filled(most, 0), filled(most, -1)
    ranges = columns = a = b = 0
    while True:
        column = heads[classes_a[a]]
        while column >= 0 and column_b[column] != classes_b[b]:
            column = chain[column]
        if column < 0:
            column = columns
            columns += 1
            column_a[column], column_b[column] = classes_a[a], classes_b[b]
            chain[column], heads[classes_a[a]] = heads[classes_a[a]], column
        cuts[ranges], classes[ranges] = cuts_a[a] if cuts_a[a] > cuts_b[b] else cuts_b[b], column
        ranges += 1
        next_a = cuts_a[a + 1] if a + 1 < len(cuts_a) else 1 << 30
        next_b = cuts_b[b + 1] if b + 1 < len(cuts_b) else 1 << 30
        if next_a == next_b == 1 << 30:
            break
        a += next_a <= next_b
        b += next_b <= next_a

    # A state of the result is a pair of states, found again through a chained hash table.
    room = len(accepting_a) + len(accepting_b) + 1 + min(len(accepting_a) * len(accepting_b), MAX_GROWTH // columns)
    room = min(room, min(MAX_STATES, MAX_CELLS // columns))
    state_a, state_b, chain = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)
    accepting, moves = np.empty(room, np.int32), np.empty(room * columns, np.int32)
    heads = filled(room, -1)
    state_a[0], state_b[0], chain[0], heads[0] = 0, 0, -1, 0
    state, states = 0, 1
    while state < states:
        a, b = state_a[state], state_b[state]
        accepting[state] = truth >> (2 * (accepting_a[a] if a >= 0 else 0) + (accepting_b[b] if b >= 0 else 0)) & 1
        for column in range(columns):
            to_a = moves_a[a * first[2] + column_a[column]] if a >= 0 else DEAD
            to_b = moves_b[b * second[2] + column_b[column]] if b >= 0 else DEAD
            target = DEAD
            if (to_a >= 0 and (to_b >= 0 or truth != BOTH)) or (to_b >= 0 and truth == EITHER):
                slot = (to_a * 1_000_003 + to_b * 998_244_353) % room
                target = heads[slot]
                while target >= 0 and (state_a[target] != to_a or state_b[target] != to_b):
                    target = chain[target]
                if target < 0:
                    if states == room:
                        return cuts[:0]
                    target = states
                    states += 1
                    state_a[target], state_b[target], chain[target], heads[slot] = to_a, to_b, heads[slot], target
            moves[state * columns + column] = target
        state += 1
    return pack(cuts[:ranges], classes[:ranges], accepting[:states], moves[: states * columns])


@helper
def equivalent_states(accepting: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Number the states so that equivalent ones agree, and those that cannot accept are DEAD (Hopcroft's method)."""
    states = len(accepting)
    columns = len(moves) // states

    # The moves into state s are sources[i] by labels[i], for i from into[s] up to into[s + 1].
    into = filled(states + 1, 0)
    for cell in range(len(moves)):
        if moves[cell] >= 0:
            into[moves[cell]] += 1
    for state in range(states):
        into[state + 1] += into[state]
    edges = into[states]
    sources, labels, chain = np.empty(edges, np.int32), np.empty(edges, np.int32), np.empty(edges, np.int32)
    for state in range(states):
        for column in range(columns):
            target = moves[state * columns + column]
            if target >= 0:
                into[target] -= 1
                sources[into[target]], labels[into[target]] = state, column

    # Block k is order[begin[k]:end[k]]. Block 0 accepts; block 1 is every other state that leads to it.
    block, order, place = filled(states, DEAD), filled(states, 0), filled(states, 0)
    begin, end, marked = filled(states + 2, 0), filled(states + 2, 0), filled(states + 2, 0)
    live = index = 0
    for state in range(states):
        if accepting[state]:
            block[state], order[live], place[state] = 0, state, live
            live += 1
    end[0] = begin[1] = live
    while index < live:
        for edge in range(into[order[index]], into[order[index] + 1]):
            state = sources[edge]
            if block[state] == DEAD:
                block[state], order[live], place[state] = 1, state, live
                live += 1
        index += 1
    end[1] = live

    # Each block in turn splits the others. Only the smaller half of a split is new, so this takes n log n.
    heads, used, touched = filled(columns, -1), filled(columns, 0), filled(states, 0)
    splitter, blocks = 0, 2
    while splitter < blocks:
        uses = 0
        for index in range(begin[splitter], end[splitter]):
            for edge in range(into[order[index]], into[order[index] + 1]):
                if heads[labels[edge]] < 0:
                    used[uses] = labels[edge]
                    uses += 1
                chain[edge], heads[labels[edge]] = heads[labels[edge]], edge
        for use in range(uses):
            edge, heads[used[use]] = heads[used[use]], -1
            touches = 0
            while edge >= 0:  # Move each source to the front of its block.
                state, edge = sources[edge], chain[edge]
                old = block[state]
                if marked[old] == 0:
                    touched[touches] = old
                    touches += 1
                front = begin[old] + marked[old]
                marked[old] += 1
                order[place[state]], place[order[front]] = order[front], place[state]
                order[front], place[state] = state, front
            for touch in range(touches):
                old = touched[touch]
                middle, marked[old] = begin[old] + marked[old], 0
                if middle < end[old]:
                    if middle - begin[old] <= end[old] - middle:
                        begin[blocks], end[blocks], begin[old] = begin[old], middle, middle
                    else:
                        begin[blocks], end[blocks], end[old] = middle, end[old], middle
                    for index in range(begin[blocks], end[blocks]):
                        block[order[index]] = blocks
                    blocks += 1
        splitter += 1
    return block


@kernel
def minimise(table: np.ndarray) -> np.ndarray:
    """The canonical table of the same language: trimmed, minimal, and numbered breadth first."""
    old_cuts, old_classes, old_accepting, old_moves = unpack(table)
    width = table[2]
    block = equivalent_states(old_accepting, old_moves)

    # Keep one member of each block, and sum up each column in a hash on the way.
    number, member = filled(len(block) + 2, DEAD), filled(len(block), 0)
    accepting, wide, hashes = filled(len(block), 0), np.empty(len(old_moves), np.int32), filled(width, 0)
    number[block[0]] = 0
    state, states = 0, 1
    while state < states:
        accepting[state] = old_accepting[member[state]]
        for column in range(width):
            old, target = old_moves[member[state] * width + column], DEAD
            if old >= 0 and block[old] != DEAD:
                if number[block[old]] == DEAD:
                    number[block[old]], member[states] = states, old
                    states += 1
                target = number[block[old]]
            wide[state * width + column] = target
            hashes[column] = hashes[column] * 1_000_003 + target
        state += 1

    # Merge equal columns.
    merged, kept = filled(width, 0), filled(width, 0)
    chain, heads = filled(width, 0), filled(width, -1)
    columns = 0
    for column in range(width):
        slot = hashes[column] % width
        twin = heads[slot]
        while twin >= 0:
            state = 0
            if hashes[kept[twin]] == hashes[column]:
                while state < states and wide[state * width + column] == wide[state * width + kept[twin]]:
                    state += 1
            if state == states:
                break
            twin = chain[twin]
        if twin < 0:
            twin = columns
            columns += 1
            kept[twin], chain[twin], heads[slot] = column, heads[slot], twin
        merged[column] = twin
    for state in range(states):
        for column in range(columns):
            wide[state * columns + column] = wide[state * width + kept[column]]

    # Merge neighbouring ranges of one column.
    cuts, classes = filled(len(old_cuts), 0), filled(len(old_cuts), 0)
    ranges = 0
    for index in range(len(old_cuts)):
        if ranges == 0 or classes[ranges - 1] != merged[old_classes[index]]:
            cuts[ranges], classes[ranges] = old_cuts[index], merged[old_classes[index]]
            ranges += 1
    return pack(cuts[:ranges], classes[:ranges], accepting[:states], wide[: states * columns])
