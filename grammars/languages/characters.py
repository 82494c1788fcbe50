"""Sets of characters, as the ascending code points at which membership flips: `[a-c]` is `(97, 100)`."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import chain

import numpy as np
import regex

from strictcall.grammars.errors import Unenforceable
from strictcall.grammars.languages.language import CODE_POINTS, SURROGATES

Characters = tuple[int, ...]

ANY: Characters = (0, SURROGATES.start, SURROGATES.stop, CODE_POINTS)


def spans(characters: Characters) -> Iterable[tuple[int, int]]:
    """Each run of members, as its first code point and the one after its last."""
    return zip(characters[::2], characters[1::2], strict=True)


def union(sets: Iterable[Characters]) -> Characters:
    flips: list[int] = []
    for start, stop in sorted(chain.from_iterable(map(spans, sets))):
        if not flips or start > flips[-1]:
            flips += start, stop
        elif stop > flips[-1]:
            flips[-1] = stop
    return tuple(flips)


def complement(characters: Characters) -> Characters:
    """The scalar values that are not members."""
    return tuple(sorted({0, CODE_POINTS}.symmetric_difference(union((characters, ANY[1:3])))))


def intersection(first: Characters, second: Characters) -> Characters:
    return complement(union((complement(first), complement(second))))


def scalars(characters: Characters) -> Characters:
    """The members that are not surrogates."""
    return complement(complement(characters)) if characters and characters[-1] > SURROGATES.start else characters


def _ranges(*ranges: str) -> Characters:
    return union((ord(ends[0]), ord(ends[-1]) + 1) for ends in ranges)


DIGIT = _ranges("09")
WORD = _ranges("09", "AZ", "_", "az")
SPACE = _ranges("\t\r", " ", "\xa0", "\u1680", "\u2000\u200a", "\u2028\u2029", "\u202f", "\u205f", "\u3000", "\ufeff")
NOT_LINE_END = complement(_ranges("\n", "\r", "\u2028\u2029"))

# Names that ECMA-262 lacks. Schemas take them from Java, where they hold ASCII only.
_JAVA_PROPERTIES = {
    "Alnum": _ranges("09", "AZ", "az"),
    "Blank": _ranges("\t", " "),
    "Graph": _ranges("!~"),
    "Print": _ranges(" ~"),
    "XDigit": _ranges("09", "AF", "af"),
}


@lru_cache(maxsize=256)
def with_property(name: str) -> Characters:
    """The set that `\\p{name}` stands for. The `regex` package has the tables, and shows them only by matching."""
    if name in _JAVA_PROPERTIES:
        return _JAVA_PROPERTIES[name]
    if not regex.fullmatch(r"\w[\w &-]*(=\w[\w -]*)?", name, regex.ASCII):
        raise Unenforceable(f"{name!r} is not the name of a Unicode property")
    try:
        runs = regex.compile(rf"\p{{{name.replace('L&', 'LC')}}}+")
    except (regex.error, ValueError, OverflowError):  # It tries to read the name as a number, too.
        raise Unenforceable(f"{name!r} is not the name of a Unicode property") from None
    return scalars(tuple(flip for run in runs.finditer(_every_code_point()) for flip in run.span()))


@cache
def _every_code_point() -> str:
    return np.arange(CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def in_any_case(characters: Characters) -> Characters:
    """The members, and the characters that differ from one only in case."""
    cased, variants = _case_variants()
    members = (cased[bisect_left(cased, start) : bisect_left(cased, stop)] for start, stop in spans(characters))
    found = {variant for member in chain.from_iterable(members) for variant in variants[member]}
    return union([characters, *((code, code + 1) for code in found)])


@cache
def _case_variants() -> tuple[list[int], dict[int, list[int]]]:
    cased = [code for span in spans(with_property("Cased")) for code in range(*span)]
    folded: dict[str, list[int]] = {}
    for code in cased:
        folded.setdefault(chr(code).casefold(), []).append(code)
    variants = {code: group for group in folded.values() if len(group) > 1 for code in group}
    return sorted(variants), variants
