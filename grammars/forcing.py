"""Text that has only one spelling, and the tokens that the model would have written it with."""

from itertools import accumulate

from strictcall.grammars.masks.positions import Found, Position, Step, merged, next_bytes
from strictcall.grammars.masks.subtrie import Shared
from strictcall.grammars.masks.trie import ROOT
from strictcall.grammars.vocabulary import Vocabulary

_LONGEST_RUN = 512  # bytes; the rest is found by the next call


def forced_bytes(positions: tuple[Position, ...]) -> tuple[bytes, tuple[Position, ...]]:
    """The bytes that must come next, and the positions after them."""
    text = b""
    while len(text) < _LONGEST_RUN:
        choices = bytes(next_bytes(positions))
        after = len(choices) == 1 and not Step(positions, b"").positions and Step(positions, choices).positions
        if not after:
            break
        text, positions = text + choices, merged(after)
    return text, positions


def split_forced(
    text: bytes, ends: tuple[Position, ...], before: list[int], vocabulary: Vocabulary, shared: Shared, is_whole: bool
) -> list[int]:
    """Tokens for the start of `text`. Unless it `is_whole`, they stop short of any token that could span its end."""
    tokens = _encode_after(before, text, vocabulary) if text else []
    safe = len(text) if is_whole or not tokens else _safe_length(text, ends, shared)
    lengths = accumulate(len(vocabulary.tokens[token]) for token in tokens)
    return [token for token, length in zip(tokens, lengths, strict=True) if length <= safe]


def _encode_after(before: list[int], text: bytes, vocabulary: Vocabulary) -> list[int]:
    """How `text` is split depends on what precedes it. If the model split that unusually, a line start stands in."""
    spell = vocabulary.tokens.__getitem__
    context: list[bytes] = []
    for token in before:
        context = [*context, spell(token)] if spell(token) else []
    for lead in (b"".join(context), b"\n"):
        whole = (lead + text).decode(errors="ignore")  # drops a character that is cut at either end
        wanted = text[: len(text) - _cut_bytes(text)]
        tokens = vocabulary.encode(whole)
        for start in reversed(range(len(tokens))):
            spelled = b"".join(map(spell, tokens[start:]))
            if len(spelled) >= len(wanted):
                if spelled == wanted and all(map(spell, tokens[start:])):
                    return tokens[start:]
                break
    return []


def _cut_bytes(text: bytes) -> int:
    """How many bytes at the end belong to an unfinished character."""
    decoded = text.decode(errors="surrogateescape")
    return len(decoded) - len(decoded.rstrip("".join(map(chr, range(0xDC80, 0xDD00)))))


def _safe_length(text: bytes, ends: tuple[Position, ...], shared: Shared) -> int:
    for start in range(max(0, len(text) - shared.trie.longest), len(text)):
        node = shared.trie.descend(ROOT, text[start:], [])
        rest = None if node is None else shared.subtrie([node])
        if rest is not None and rest.children and Found(ends, rest).everything() - set(rest.ends):
            return start
    return len(text)
