"""The strings that satisfy a `pattern`, and a spelling of it that other engines read the same way."""

from functools import lru_cache
from hashlib import sha256
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from strictcall.grammars.languages.characters import ANY, Characters, spans
from strictcall.grammars.languages.language import EVERYTHING, Language, Strings
from strictcall.grammars.languages.lookarounds import MAX_WORK, Budget
from strictcall.grammars.languages.programs import language_of
from strictcall.grammars.languages.syntax import Anchor, Choice, Look, Node, Repeat, Series, parse, parse_with_work

__all__ = ["CompiledPattern", "Strings", "compile_pattern", "pattern_strings", "portable_pattern", "warm_up"]

SMALL_COUNT = 16  # Counts up to this stay in the automaton.
CACHE_BYTES = 32 << 20
ENTRY_BYTES = 16 << 10  # Charged for an entry's key and objects, so the cache holds 2,048 at most.


class CompiledPattern(NamedTuple):
    strings: Strings
    work: int  # About the microseconds that it took, so that a budget can charge the same when it is cached.
    ranges: int  # Their ends, with its counts written out. Other engines take time and room in proportion.


def _key(pattern: str) -> str | bytes:
    return pattern if len(pattern) < 1024 else sha256(pattern.encode("utf-8", "surrogatepass")).digest()


@cached(LRUCache(CACHE_BYTES, lambda each: each.strings.language.nbytes + ENTRY_BYTES), key=_key, lock=Lock())
def compile_pattern(pattern: str) -> CompiledPattern:
    (tree, work), budget = parse_with_work(pattern), Budget()
    strings = _strings(_items(tree), budget)
    return CompiledPattern(strings, work + MAX_WORK - budget.left, _ranges(tree))


def pattern_strings(pattern: str) -> Strings:
    """Exactly the strings in which an ECMA-262 pattern finds a match. Raises `Unenforceable`."""
    return compile_pattern(pattern).strings


@lru_cache(maxsize=64)
def texts_without(markers: tuple[str, ...], pattern: str = "") -> Language:
    """The texts that hold none of the markers, and no match of the pattern."""
    if not all(markers):
        raise ValueError("a marker must not be empty")
    unwanted = "|".join(filter(None, (*map(escaped, markers), pattern)))
    return ~language_of(_items(parse(unwanted)), Budget()) if unwanted else EVERYTHING


def escaped(text: str) -> str:
    """A pattern for just this text, also inside a class."""
    return "".join([_written_character(ord(character)) for character in text])


def _items(node: Node) -> tuple[Node, ...]:
    return node.items if isinstance(node, Series) else (node,)


def _strings(items: tuple[Node, ...], budget: Budget) -> Strings:
    if len(items) < 2 or items[0] is not Anchor.START:
        return Strings(language_of(items, budget))

    # Lookaheads at the very start are patterns of their own. That is faster, and finds their lengths too.
    looks: list[Look] = []
    for item in items[1:]:
        if not isinstance(item, Look) or item.behind:
            break
        looks.append(item)
    items = (Anchor.START, *items[1 + len(looks) :])
    items, least, most = (items[-1] is Anchor.END and _without_count(items)) or (items, 0, None)
    language = language_of(items, budget)
    for look in looks:
        ahead = (Anchor.START, *_items(look.body))
        other = Strings(~language_of(ahead, budget)) if look.negated else _strings(ahead, budget)
        budget.spend((language.nbytes + other.language.nbytes) // 64)
        language &= other.language
        least = max(least, other.min_length)
        most = min((bound for bound in (most, other.max_length) if bound is not None), default=None)
    return Strings(language, least, most)


def _without_count(items: tuple[Node, ...]) -> tuple[tuple[Node, ...], int, int | None] | None:
    """Replace one large count by bounds on the length of all items together, if the rest have fixed lengths."""
    repeats = [(index, item) for index, item in enumerate(items) if isinstance(item, Repeat)]
    if not repeats:
        return None
    index, repeat = max(repeats, key=lambda pair: (pair[1].least != pair[1].most, pair[1].least))
    if isinstance(repeat.body, tuple) and (repeat.most or repeat.least) > SMALL_COUNT:
        uncounted, least, most = Repeat(repeat.body, 0, None), repeat.least, repeat.most
    elif (repeat.least, repeat.most) == (0, 1) and (inner := _without_count(_items(repeat.body))):
        # As in `[a-z]([a-z-]{0,61}[a-z])?`. Lengths cannot say "none, or at least n", so the count must start at 0.
        if inner[1] != sum(_fixed_length(item) or 0 for item in inner[0]):
            return None
        uncounted, least, most = Repeat(Series(inner[0]), 0, 1), 0, inner[2]
    else:
        return None
    before, after = items[:index], items[index + 1 :]
    rest = _fixed_length(Series(before + after))
    if rest is None:
        return None
    return (*before, uncounted, *after), rest + least, None if most is None else rest + most


def _fixed_length(node: Node) -> int | None:
    match node:
        case Series(items):
            lengths = [length for item in items if (length := _fixed_length(item)) is not None]
            return sum(lengths) if len(lengths) == len(items) else None
        case Choice(options):
            first, *others = {_fixed_length(option) for option in options}
            return None if others else first
        case Repeat(body, least, most):
            length = _fixed_length(body)
            return length * least if length is not None and least == most else None
        case Anchor() | Look():
            return 0
    return 1


def _ranges(node: Node) -> int:
    match node:
        case Series(parts) | Choice(parts):
            return sum(map(_ranges, parts))
        case Repeat(body, least, most):
            return _ranges(body) * (most or least or 1)
        case Look(body):
            return _ranges(body)
    return len(node) if isinstance(node, tuple) else 0


def portable_pattern(pattern: str) -> str:
    r"""The same pattern in a small part of the syntax, which jsonschema-rs compiles and reads as we do.

    Its `\b` takes any Unicode letter for a word character, its properties are of another version of Unicode, and it
    refuses some of our leniencies. So every set is written out as ranges. Raises `Unenforceable` as `parse` does.
    """
    return _written(parse(pattern))


def _written(node: Node) -> str:
    match node:
        case Anchor():
            return node.value
        case Series(items):
            return "".join(f"(?:{_written(item)})" if isinstance(item, Choice) else _written(item) for item in items)
        case Choice(options):
            return "|".join(map(_written, options))
        case Repeat(body, least, most):
            if _fixed_length(body) == 0:  # It refuses to repeat an assertion, and once says it all.
                return f"(?:{_written(body)})" if least else ""
            counts = f"{{{least},{'' if most is None else most}}}"
            return (_written(body) if isinstance(body, tuple) else f"(?:{_written(body)})") + counts
        case Look(body, behind, negated):
            return f"(?{'<' * behind}{'!' if negated else '='}{_written(body)})"
    return _written_set(node)


def _written_set(members: Characters) -> str:
    if not members:
        return r"[^\s\S]"
    if members == ANY:
        return r"[\s\S]"
    if len(members) == 2 and members[0] + 1 == members[1]:
        return _written_character(members[0])
    ranges = ("-".join(map(_written_character, sorted({start, stop - 1}))) for start, stop in spans(members))
    return f"[{''.join(ranges)}]"


def _written_character(code: int) -> str:
    character = chr(code)
    return character if character.isascii() and character.isalnum() else rf"\u{{{code:x}}}"


def warm_up() -> None:
    """Compile or load every kernel of patterns and languages, and read the tables of Unicode's cases."""
    _ = ~language_of((parse("(?i)a"),), Budget())
