"""Seeded samples of a language, and of strings near it."""

import json
import lzma
from functools import cache
from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared_cases(name, holding):
    """The cases of a shared file whose line holds some text."""
    path = SHARED / name
    if not path.exists():
        pytest.skip("the shared data is absent")
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if holding in line]


def parts_of(value):
    """A JSON value and all that it holds."""
    yield value
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts_of(part)


@cache
def _map_of(language):
    spans = {}
    for start, stop, column in zip(language.cuts, (*language.cuts[1:], 0x110000), language.classes, strict=True):
        spans.setdefault(column, []).append((start, stop))
    distance = np.append(np.where(language.accepting, 0, 10**9), 10**9)  # The dead state is the last.
    while ((nearer := distance[language.moves].min(axis=1) + 1) < distance[:-1]).any():
        distance[:-1] = np.minimum(distance[:-1], nearer)
    return spans, distance.tolist(), language.moves.tolist()


def walk(language, rng, length):
    """A string of a language that is not empty: random for about this length, then the shortest way to an end."""
    spans, distance, moves = _map_of(language)
    state, text, column = 0, [], None
    stickiness = rng.choice((0, 0.5, 0.98))  # Long runs of one kind of character reach the far ends of counters.
    while len(text) < length or distance[state]:
        columns = [
            column
            for column, target in enumerate(moves[state])
            if target >= 0 and (len(text) < length or distance[target] < distance[state])
        ]
        if not columns:
            break
        if column not in columns or rng.random() >= stickiness:
            column = rng.choice(columns)
        start, stop = rng.choice(spans[column])
        text.append(chr(rng.choice((start, stop - 1, rng.randrange(start, stop)))))
        state = moves[state][column]
    return "".join(text)


def mutated(text, rng):
    at = rng.randint(0, len(text))
    new = rng.choice(("", rng.choice(text or "a"), chr(rng.randrange(128)), rng.choice("0123456789-.:é\n\u2028😀")))
    return text[:at] + new + text[at + rng.randint(0, 1) :]
