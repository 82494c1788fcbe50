"""A fuzzer's input is a case: a JSON value. Edits keep it JSON, so that none is lost to the first parse."""

import copy
import json

import schema_samples
from language_samples import parts_of

WORDS = [*schema_samples.STRINGS, "null", "None", "True", "42", "-0", "1e2", "[1]", "{}", '"', "'", "\\", " ", " a "]
WORDS += ["\n", "\0", "\x7f", "\u2028", "\ud800", "\U0010ffff", "a/b", "~0", "%25", "a:b", "a,b", "a=b", "a>", "a" * 70]
WORDS += ["<q>", "<q", "§", "\n</p>\n", "\n</p", "</§p>", "<p=a>", "<end>", "class", "$ref", "type", "properties"]
NUMBERS = [*schema_samples.NUMBERS, 7, 17, 65, 101, 4097, 2**28 - 1, 2**31, 2**53 + 1, 2**63, -(2**63) - 1, 10**45]
NUMBERS += [-0.0, 1.0, 0.1, 0.3, 0.01, 3.001, 1e-7, 1e15, 1e21, 1e23, 1e-30, 5e-324, 1e308, -1e308, 0.1 + 0.2]


def encoded(case):
    return json.dumps(case, separators=(",", ":")).encode()


def word(rng):
    return "".join(rng.choices(WORDS, k=rng.choice((1, 1, 1, 2, 3))))


def anything(rng, depth=2):
    match rng.randrange(6 if depth else 4):
        case 0:
            return rng.choice((None, True, False, [], {}))
        case 1:
            return rng.choice(NUMBERS)
        case 2 | 3:
            return word(rng)
        case 4:
            return [anything(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    return {word(rng): anything(rng, depth - 1) for _ in range(rng.randint(1, 3))}


def edit(value, rng):
    """Changes one member or item, in place, mostly for another of its type."""
    parts = list(parts_of(value))
    if not (holders := [part for part in parts if isinstance(part, dict | list) and part]):
        return
    holder = rng.choice(holders)
    key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    match rng.randrange(8), holder[key]:
        case 0, _:
            del holder[key]
        case 1, _:
            holder[key] = anything(rng)
        case 2, old if isinstance(holder, list):
            holder.append(copy.deepcopy(old))
        case 2, _:
            holder[word(rng)] = holder.pop(key)
        case _, bool(old):
            holder[key] = not old
        case _, int(old) | float(old):
            holder[key] = rng.choice((old + 1, old - 1, -old, rng.choice(NUMBERS), rng.choice(NUMBERS)))
        case 3 | 4, str():
            holder[key] = word(rng)
        case _, old:
            holder[key] = copy.deepcopy(rng.choice([part for part in parts if type(part) is type(old)]))


def spliced(text, pieces, rng):
    """The text with a piece, or a part of itself, put in the place of a few characters."""
    start, other = rng.randint(0, len(text)), rng.randint(0, len(text))
    new = rng.choice(("", text[other : other + rng.randint(1, 12)], *rng.choices(pieces, k=4)))
    return text[:start] + new + text[start + rng.choice((0, 0, 0, 1, 1, 3)) :]
