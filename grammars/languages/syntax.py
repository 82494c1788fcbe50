r"""ECMA-262 patterns, parsed to trees.

Python's parsers (`re`, `regex`, `interegular`) read another dialect: they differ on `[^]`, `[]`, `\u{...}`, `\cX`,
`[\w-.]`, `\s`, `$` and more. The ECMA-262 engine `regress` shows no tree. Hence this small parser.

Patterns have Unicode semantics, with the leniencies of Annex B (needless escapes, literal braces) and those
spellings of Python and PCRE that can mean only one thing. Where dialects would disagree, the pattern is refused.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from strictcall.grammars.errors import TooLarge, Unenforceable
from strictcall.grammars.languages import characters
from strictcall.grammars.languages.characters import ANY, NOT_LINE_END, Characters, complement
from strictcall.grammars.languages.language import CODE_POINTS
from strictcall.grammars.pace import give_way

MAX_LENGTH = 50_000
MAX_NESTING = 40
MAX_PROPERTIES = 16  # Distinct ones: each takes a scan of Unicode.
MAX_CLASS_WORK = 200_000  # In ends of ranges, over all the sets of a pattern.
PROPERTY_WORK = 1500
MAX_COUNT = 2**31 - 1


class Anchor(Enum):
    START = "^"
    END = "$"


@dataclass(frozen=True, slots=True)
class Series:
    items: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Choice:
    options: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    body: Node
    least: int
    most: int | None


@dataclass(frozen=True, slots=True)
class Look:
    body: Node
    behind: bool = False
    negated: bool = False


Node = Characters | Anchor | Series | Choice | Repeat | Look

_HEX = "[0-9a-fA-F]"
_PROPERTY = r"\\[pP](?:\{[^}]{0,80}\}|[A-Z])"
_ESCAPE = (
    rf"\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|{_PROPERTY}"
    rf"|\\(?:u{_HEX}{{4}}|x{_HEX}{{2}}|U{_HEX}{{8}}|[ux]\{{{_HEX}+\}}|c[a-zA-Z]|[0-3][0-7]{{0,2}}|[4-7][0-7]?|.)"
)
_TOKENS = re.compile(
    r"[^\\\[({*+?]"
    r"|\[(?:[^\]\\]|\\.)*+\]?"
    r"|(?:[*+?]|\{(?:[0-9]+,?[0-9]*+|,[0-9]+)\})\??"
    r"|\(\?(?:<?[=!]|P?<[\w$]+>|P=|[a-z]*(?:-[a-z]+)?[:)])?"
    rf"|{_ESCAPE}|.",
    re.DOTALL,
)
_CLASS_ITEMS = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_PROPERTIES = re.compile(_PROPERTY)
_CONTROLS = {"b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_SHORTHANDS = {"d": characters.DIGIT, "s": characters.SPACE, "w": characters.WORD}
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_LOOKS = {"(?=": (False, False), "(?!": (False, True), "(?<=": (True, False), "(?<!": (True, True)}
# As escapes, these letters are cut short, or mean themselves in Annex B and something else in other dialects.
_UNCLEAR_LETTERS = "acehpuxEGHKNPQRUVX"


def parse(pattern: str) -> Node:
    return parse_with_work(pattern)[0]


def parse_with_work(pattern: str) -> tuple[Node, int]:
    """Also about the microseconds that its sets of characters take if none is cached."""
    if len(pattern) > MAX_LENGTH:
        raise TooLarge(f"the pattern is longer than {MAX_LENGTH:,} characters")
    if (properties := len(set(_PROPERTIES.findall(pattern)))) > MAX_PROPERTIES:
        raise TooLarge(f"the pattern names more than {MAX_PROPERTIES} Unicode properties")
    groups: list[tuple[str, str, list[Node], list[Node]]] = []  # Each opening, and the parser's state around it.
    options: list[Node] = []
    items: list[Node] = []
    atoms: dict[tuple[str, str], Node] = {}
    flags, repeatable, class_work = "", False, 0
    for token in _TOKENS.findall(pattern):
        first = token[0]
        if first not in "*+?{()|" or token == "{":
            atom = atoms.get((token, flags))
            if atom is None:
                give_way()
                atom = atoms[token, flags] = (_common_atom if len(token) < 64 else _atom)(token, flags)
                # Case variants and properties take time, even where the result has few ranges.
                class_work += ("i" in flags) * (2000 if first in "[\\" else 20) + 1000 * token.lower().count("\\p")
            class_work += len(atom) if isinstance(atom, tuple) else 0
            if class_work > MAX_CLASS_WORK:
                raise TooLarge("the pattern has too many large character classes")
            items.append(atom)
            repeatable = isinstance(atom, tuple)
        elif first == "|":
            options.append(_series(items))
            items, repeatable = [], False
        elif first == ")":
            if not groups:
                raise Unenforceable("the pattern has an unmatched ')'")
            body = _choice(options, items)
            opening, flags, options, items = groups.pop()
            items.append(Look(body, *_LOOKS[opening]) if opening in _LOOKS else body)
            repeatable = True
        elif first != "(":
            if not repeatable:
                raise Unenforceable(f"'{token}' in the pattern has nothing to repeat")
            items[-1] = Repeat(items[-1], *(_QUANTIFIERS.get(first) or _counts(token)))
            repeatable = False
        elif token[-1] == ")":
            if options or any(item is not Anchor.START for item in items):
                raise Unenforceable(f"'{token}' must start the pattern or a group")
            flags, repeatable = _flags(token, flags), False
        else:
            if len(groups) == MAX_NESTING:
                raise TooLarge(f"the pattern nests groups more than {MAX_NESTING} deep")
            groups.append((token, flags, options, items))
            flags, options, items, repeatable = _flags(token, flags), [], [], False
    if groups:
        raise Unenforceable("the pattern has an unclosed '('")
    return _choice(options, items), class_work // 8 + PROPERTY_WORK * properties


def _series(items: list[Node]) -> Node:
    if len(items) == 1:
        return items[0]
    if Series in map(type, items):
        items = [part for item in items for part in (item.items if isinstance(item, Series) else (item,))]
    return Series(tuple(items))


def _choice(options: list[Node], items: list[Node]) -> Node:
    return Choice((*options, _series(items))) if options else _series(items)


def _counts(token: str) -> tuple[int, int | None]:
    least, comma, most = token.strip("{}?").partition(",")
    if not least:
        raise Unenforceable(f"'{token}' is text in ECMA-262 and a count elsewhere: write '{{0,{most}}}'")
    if len(token) > 50 or max(int(least), int(most or 0)) > MAX_COUNT:
        raise TooLarge(f"the pattern has a count over {MAX_COUNT:,}")
    if most and int(most) < int(least):
        raise Unenforceable(f"the counts in '{token}' are out of order")
    return int(least), int(most) if most else None if comma else int(least)


def _flags(opening: str, flags: str) -> str:
    """The flags that hold after the opening of a group."""
    if opening in ("(", "(?:") or opening in _LOOKS or opening[-1] == ">":
        return flags
    if opening == "(?P=":
        raise Unenforceable("no automaton can enforce a backreference")
    added, _, removed = opening[2:-1].partition("-")
    if not added + removed or (added + removed).strip("imsu"):
        raise Unenforceable(f"the pattern has an unknown kind of group, starting '{opening}'")
    return "".join(flag for flag in "ims" if flag in flags + added and flag not in removed)


def _atom(token: str, flags: str) -> Node:
    match token:
        case "^" | "$" if "m" in flags:
            return Look(NOT_LINE_END, behind=token == "^", negated=True)
        case "^" | r"\A":
            return Anchor.START
        case "$" | r"\Z" | r"\z":
            return Anchor.END
        case ".":
            return ANY if "s" in flags else NOT_LINE_END
        case r"\b" | r"\B":
            word = _cased(characters.WORD, flags)
            ends = Series((Look(word, behind=True), Look(word, negated=True)))
            starts = Series((Look(word, behind=True, negated=True), Look(word)))
            return Look(Choice((starts, ends)), negated=token == r"\B")
    if token[0] == "[":
        return _class(token, flags)
    if token[0] == "\\" and token[1:2] in tuple("123456789k"):
        raise Unenforceable("no automaton can enforce a backreference")
    return _cased(characters.scalars(_as_set(_member(token, flags))), flags)


_common_atom = lru_cache(maxsize=1024)(_atom)


def _class(token: str, flags: str) -> Characters:
    if token[-1] != "]" or (len(token) - len(token[:-1].rstrip("\\"))) % 2 == 0:
        raise Unenforceable("the pattern has an unclosed '['")
    negated = token[1] == "^"
    parts: set[Characters] = set()
    for first, last in dict.fromkeys(_CLASS_ITEMS.findall(token, 1 + negated, len(token) - 1)):
        low = _member(first, flags)
        if not last:
            parts.add(_as_set(low))
        elif isinstance(high := _member(last, flags), tuple) or isinstance(low, tuple):
            parts.update(map(_as_set, (low, ord("-"), high)))
        elif low <= high:
            parts.add((low, high + 1))
        else:
            raise Unenforceable(f"the range {first + '-' + last!r} in the pattern is out of order")
    members = _cased(characters.union(parts), flags)
    return complement(members) if negated else characters.scalars(members)


def _member(token: str, flags: str) -> int | Characters:
    """The code point or the set that a character or an escape stands for."""
    if token[0] != "\\":
        return ord(token)
    if len(token) == 1:
        raise Unenforceable("the pattern ends in a backslash")
    letter, rest = token[1], token[2:].strip("{}")
    if letter in "dswDSW" or (letter in "pP" and rest):
        return _named_set(letter, rest, flags)
    if letter in "01234567":
        return int(token[1:], 8)
    if not rest:
        if letter in _UNCLEAR_LETTERS:
            raise Unenforceable(f"the escape '{token}' in the pattern is incomplete, or not one of ECMA-262")
        return _CONTROLS.get(letter, ord(letter))
    if letter == "c":
        return ord(rest) % 32
    if "\\" in rest:
        return ord(bytes.fromhex(rest.replace("\\u", "")).decode("utf-16-be"))
    if int(rest, 16) >= CODE_POINTS:
        raise Unenforceable("an escape in the pattern is past the end of Unicode")
    return int(rest, 16)


@lru_cache(maxsize=256)
def _named_set(letter: str, name: str, flags: str) -> Characters:
    members = characters.with_property(name) if name else _cased(_SHORTHANDS[letter.lower()], flags)
    return complement(members) if letter.isupper() else members


def _as_set(member: int | Characters) -> Characters:
    return (member, member + 1) if isinstance(member, int) else member


def _cased(members: Characters, flags: str) -> Characters:
    return characters.in_any_case(members) if "i" in flags else members
