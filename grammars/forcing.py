"""Text that has only one spelling, and the tokens that the model would have written it with."""

import codecs
from itertools import accumulate, takewhile

from strictcall.grammars.masks.positions import Found, Position, Step, merged, next_bytes
from strictcall.grammars.masks.stand_ins import around_stand_in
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
    plain, special, rest = around_stand_in(text)
    if special is not None:
        run = split_forced(plain, ends, before, vocabulary, shared, is_whole=True)
        if b"".join(map(vocabulary.tokens.__getitem__, run)) != plain:
            return run
        return [*run, special, *split_forced(rest, ends, [], vocabulary, shared, is_whole)]
    tokens = encode_after(before, plain, vocabulary) if plain else []
    safe = len(text) if is_whole or plain != text or not tokens else _safe_length(text, ends, shared)
    lengths = accumulate(len(vocabulary.tokens[token]) for token in tokens)
    return [token for token, length in zip(tokens, lengths, strict=True) if length <= safe]


def encode_after(before: list[int], text: bytes, vocabulary: Vocabulary) -> list[int]:
    """How `text` is split depends on what precedes it. If the model split that unusually, a line start stands in."""
    spell = vocabulary.tokens.__getitem__
    context: list[bytes] = []
    for token in before:
        context = [*context, spell(token)] if spell(token) else []
    wanted = text.removesuffix(_unfinished(text))
    for lead in (b"".join(context), b"\n"):
        tokens = vocabulary.encode((lead + wanted).decode(errors="ignore"))  # the context may begin mid-character
        ours = list(takewhile(spell, reversed(tokens)))
        counts = [count for count, size in enumerate(accumulate(map(len, map(spell, ours))), 1) if size == len(wanted)]
        if counts and b"".join(map(spell, tokens[-counts[0] :])) == wanted:
            return tokens[-counts[0] :]
    return []


def _unfinished(text: bytes) -> bytes:
    """The bytes at the end that begin a character."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    decoder.decode(text)
    return decoder.getstate()[0]


def _safe_length(text: bytes, ends: tuple[Position, ...], shared: Shared) -> int:
    for start in range(max(0, len(text) - shared.trie.longest), len(text)):
        node, steps = shared.trie.descend(ROOT, text[start:], [])
        rest = shared.subtrie([node]) if start + steps == len(text) else None
        if rest is not None and rest.goes_on and Found(ends, rest).everything().difference(rest.ends):
            return start
    return len(text)
