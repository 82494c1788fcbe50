"""A special token spells no text. Within an encoding it is read as a stand-in: bytes that no other token holds."""

import re
from collections.abc import Iterable

_LEAD = b"\xfe"  # never part of UTF-8
_DIGITS = 7

SpecialTokens = frozenset[tuple[str, int]]  # names and ids


def _stand_in(token: int) -> bytes:
    return b"%b%0*d" % (_LEAD, _DIGITS, token)


def with_stand_ins(tokens: list[bytes], special: Iterable[int]) -> list[bytes]:
    spellings = [b"" if _LEAD[0] in text else text for text in tokens]
    for token in special:
        spellings[token] = _stand_in(token)
    return spellings


def spell_marker(marker: str, special: SpecialTokens) -> bytes:
    """The marker's text, in which each name of a special token becomes that token."""
    ids = {name: token for name, token in special if name in marker}
    names = sorted(ids, key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, names))})", marker) if names else [marker]
    return b"".join(_stand_in(ids[part]) if part in ids else part.encode() for part in parts)


def around_stand_in(text: bytes) -> tuple[bytes, int | None, bytes]:
    """The text before the first stand-in and, if that is whole, its token and the text after it."""
    before, _, rest = text.partition(_LEAD)
    return (before, int(rest[:_DIGITS]), rest[_DIGITS:]) if len(rest) >= _DIGITS else (before, None, b"")
