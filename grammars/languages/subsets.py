"""The subset construction, as a kernel over programs: nondeterministic automata in flat form.

An instruction is three numbers: a label, a step and a skip. The label is the index of a set of characters, or one
of the conditions below. Past the label the program goes on `step` instructions further; it can also always go `skip`
further for free. Offsets are relative, so that programs join and repeat as plain lists.
"""

import numpy as np

from strictcall.grammars.languages.tables import DEAD, filled, helper, kernel, pack

FREE, AT_START, AT_END, MATCH = -1, -2, -3, -4  # MATCH ends a program, and accepts whatever text follows.
WORK_PER_ROOM = 16  # The steps that a run may take for each number that it may store.


@helper
def partition(cuts: np.ndarray, flips: np.ndarray, sets: int) -> tuple[np.ndarray, np.ndarray]:
    """The column of each range, and whether each set holds each column (at `column * sets + set`)."""
    classes, inside = filled(len(cuts), 0), np.empty(sets * len(cuts), np.int32)
    flip = columns = 0
    for index in range(sets):
        halves = filled(2 * columns + 2, -1)
        member = columns = 0
        for span in range(len(cuts)):
            if flips[flip] == cuts[span]:
                member ^= 1
                flip += 1
            inside[span * sets + index] = member
            half = 2 * classes[span] + member
            if halves[half] < 0:
                halves[half] = columns
                columns += 1
            classes[span] = halves[half]
        flip += member + 1
    for span in range(len(cuts)):  # No range's column is above its own index, so this works in place.
        for index in range(sets):
            inside[classes[span] * sets + index] = inside[span * sets + index]
    return classes, inside[: columns * sets]


@kernel
def determinise(data: np.ndarray, ranges: int, sets: int, size: int, room: int) -> np.ndarray:
    """The table of a program, or an empty array if that takes more than `room`.

    `data` holds the cuts of all sets together, the instructions, and then each set followed by -1. Set 0 is `ANY`.
    """
    cuts, code = data[:ranges], data[ranges : ranges + 3 * size]
    classes, inside = partition(cuts, data[ranges + 3 * size :], sets)
    columns = len(inside) // sets

    # In `x{0,n}` an earlier copy of x can do all that a later one can, so a subset keeps one of each such family.
    # Without this, `.*a.{0,50}` would pass through 2 ** 50 subsets.
    family = filled(size, 0)
    for at in range(size - 1, -1, -1):
        family[at] = at
        if code[3 * at] >= 0 and code[3 * at + 1] == 1 and code[3 * at + 2] > 1:
            last = family[at + 1]
            if code[3 * last] == code[3 * at] and code[3 * last + 1] == code[3 * last + 2] == 1:
                family[at] = last if at + code[3 * at + 2] == last + 1 else at

    # State s waits for a character at the instructions pool[begin[s]:begin[s + 1]].
    most = room // (columns + 1)
    pool, begin, chain = np.empty(room + size, np.int32), np.empty(most + 2, np.int32), np.empty(most, np.int32)
    accepting, moves = np.empty(most, np.int32), np.empty(most * columns, np.int32)
    heads = filled(most // 4 + 1, -1)
    stack, seen = np.empty(5 * size + 1, np.int32), filled(2 * size, -2)
    earliest, found_in = filled(size, 0), filled(size, -2)
    begin[0] = 0
    states = work = 0
    cell = -1  # The closure of the first instruction, then each cell of `moves` in turn.
    while cell < states * columns:
        # A thread is twice its instruction, plus one once it has passed AT_END.
        stack[0], depth = 0, 1
        if cell >= 0:
            state, column, depth = cell // columns, cell % columns, 0
            work += begin[state + 1] - begin[state]
            for index in range(begin[state], begin[state + 1]):
                at = pool[index]
                if inside[column * sets + (code[3 * at] if code[3 * at] >= 0 else 0)]:
                    stack[depth] = 2 * (at + code[3 * at + 1])
                    depth += 1
            if depth == 0:
                moves[cell] = DEAD
                cell += 1
                continue

        start = end = begin[states]
        accepts = 0
        while depth:
            depth -= 1
            thread = stack[depth]
            if seen[thread] == cell:
                continue
            seen[thread] = cell
            work += 3
            at, ended = thread >> 1, thread & 1
            label = code[3 * at]
            if code[3 * at + 2]:
                stack[depth] = thread + 2 * code[3 * at + 2]
                depth += 1
            if label == MATCH:
                accepts = 1
                if not ended:  # Nothing else matters now.
                    for index in range(start, end):
                        found_in[pool[index]] = -2
                    pool[start], end, earliest[at], found_in[at] = at, start + 1, at, cell
                    break
            elif label >= 0:
                if ended:
                    continue
                if found_in[family[at]] != cell:
                    found_in[family[at]], earliest[family[at]], pool[end] = cell, at, family[at]
                    end += 1
                elif at < earliest[family[at]]:
                    earliest[family[at]] = at
            elif label != AT_START or cell < 0:
                stack[depth] = (thread | (label == AT_END)) + 2 * code[3 * at + 1]
                depth += 1

        # Find the state of this subset, by a hash that ignores order.
        digest = accepts
        for index in range(start, end):
            at = pool[index] = earliest[pool[index]]
            digest += (at + 1) * (at * 40_503 + 2_654_435_761) >> 7
        slot = digest % len(heads)
        target = heads[slot]
        while target >= 0:
            index = begin[target]
            if accepting[target] == accepts and begin[target + 1] - index == end - start:
                while index < begin[target + 1]:
                    kin = family[pool[index]]
                    if found_in[kin] != cell or earliest[kin] != pool[index]:
                        break
                    index += 1
                if index == begin[target + 1]:
                    break
            work += 3 + index - begin[target]
            target = chain[target]
        if (target < 0 and states == most) or end > room or work > room * WORK_PER_ROOM:
            return cuts[:0]
        if target < 0:
            target = states
            states += 1
            accepting[target], begin[states], chain[target], heads[slot] = accepts, end, heads[slot], target
        if cell >= 0:
            moves[cell] = target
        cell += 1
    return pack(cuts, classes, accepting[:states], moves[: states * columns])
