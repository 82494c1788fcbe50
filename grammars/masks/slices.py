"""Most tokens are words. A slice is the tokens made of some characters, which a lexeme can often judge all at once."""

import re
from bisect import bisect_right
from functools import lru_cache

import numpy as np

from strictcall.grammars.languages.language import Language

LONGEST = 32  # characters; a longer token is in no slice
UNSLICED = 1 << 7
_LAST_UTF8_BYTE = 0xF4

_LOWER, _UPPER, _SPACE = ("a", "z"), ("A", "Z"), (" ", " ")
_OTHER_SCRIPTS = (("\xc0", "\u167f"), ("\u1681", "\u1fff"), ("\u3001", "\ud7a3"))  # without spaces and line ends
# A token is in the first that holds it. None holds a character that a JSON string must escape.
_RANGES = (
    (_LOWER,),
    (_LOWER, _UPPER),
    (_LOWER, _UPPER, _SPACE),
    (_LOWER, _UPPER, ("0", "9"), ("_", "_"), ("-", ".")),
    (("!", "!"), ("#", "["), ("]", "~")),
    ((" ", "!"), ("#", "["), ("]", "~")),
    (_LOWER, _UPPER, _SPACE, *_OTHER_SCRIPTS),
)
_CLASSES = ["".join(f"{re.escape(first)}-{re.escape(last)}" for first, last in ranges) for ranges in _RANGES]
_SLICE = re.compile("|".join(f"([{members}]{{1,{LONGEST}}})" for members in _CLASSES))


def sliced(spellings: list[bytes], row_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each token's slice as a bit, and [slice, length]: the bit set of its tokens that are no longer."""
    matches = [_SLICE.fullmatch(text.decode(errors="replace")) for text in spellings]
    slices = np.array([1 << (match.lastindex or 0) >> 1 if match else UNSLICED for match in matches], np.uint8)
    lengths = np.array([match.end() if match else 0 for match in matches])
    members = np.zeros((len(_RANGES), LONGEST + 1, 8 * row_bytes), bool)
    for index in range(len(_RANGES)):
        members[index, :, : len(spellings)] = (slices == 1 << index) & (lengths <= np.arange(LONGEST + 1)[:, None])
    return slices, np.packbits(members, axis=2, bitorder="little")


@lru_cache(maxsize=256)
def slices_without(endings: bytes | frozenset[int]) -> int:
    """A bit for each slice in whose tokens none of these bytes occurs."""
    beyond_ascii = _OTHER_SCRIPTS[0][0]
    text = "".join(chr(byte) if byte < 0x80 else beyond_ascii for byte in endings if byte <= _LAST_UTF8_BYTE)
    return sum(1 << index for index, members in enumerate(_CLASSES) if not re.search(f"[{members}]", text))


def slice_columns(language: Language) -> np.ndarray:
    """bool [slice, column]: whether the slice has a character of the language's column."""
    cuts, classes = language.cuts, language.classes
    touched = np.zeros((len(_RANGES), language.moves.shape[1]), bool)
    flat, width = touched.data.cast("B"), touched.shape[1]
    for index, ranges in enumerate(_RANGES):
        for first, last in ranges:
            for column in classes[bisect_right(cuts, ord(first)) - 1 : bisect_right(cuts, ord(last))]:
                flat[index * width + column] = 1
    return touched
