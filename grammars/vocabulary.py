"""What each token spells, and the trie of those spellings, which is kept on disk."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from platformdirs import user_cache_path
from tokenizers import Tokenizer

from strictcall.grammars.masks.stand_ins import with_stand_ins
from strictcall.grammars.masks.trie import Trie, TrieArrays

_CACHE_VERSION = 3
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")

logger = logging.getLogger(__name__)


class Vocabulary:
    """`tokens[id]` is a token's bytes. A special token has none, so no text in a grammar allows it.

    `special` gives such tokens by name, for the markers of an encoding. `spellings` is what a parse reads: `tokens`,
    with a stand-in for each of those.
    """

    def __init__(
        self,
        tokens: list[bytes],
        stop_tokens: Iterable[int] = (),
        width: int | None = None,
        *,
        special: Mapping[str, int] | None = None,
        trie: TrieArrays | None = None,
        tokenizer_json: str | None = None,
    ) -> None:
        self.stop_tokens = frozenset(stop_tokens)
        self.width = len(tokens) if width is None else width
        self.words = (self.width + 31) // 32
        if not all(0 <= token < self.width for token in self.stop_tokens):
            raise ValueError(f"stop tokens must lie within the mask's width of {self.width}")
        self.tokens = _usable(tokens, self.stop_tokens, self.width)
        named = [(name, token) for name, token in (special or {}).items() if token < self.width]
        self.special = frozenset(each for each in named if not self.tokens[each[1]] and each[1] not in self.stop_tokens)
        self.spellings = with_stand_ins(self.tokens, [token for _, token in self.special])
        self.trie = Trie.of(self.spellings) if trie is None else Trie(trie)
        self._tokenizer_json = tokenizer_json

    @classmethod
    def from_tokenizer(
        cls, tokenizer: Any, stop_tokens: Iterable[int] | None = None, width: int | None = None
    ) -> Vocabulary:
        """From a transformers tokenizer, byte-level or with byte fallback. `width` is the model's number of logits."""
        if stop_tokens is None:
            stop_tokens = [] if tokenizer.eos_token_id is None else [tokenizer.eos_token_id]
        stops = frozenset(stop_tokens)
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise ValueError(f"{type(tokenizer).__name__} is not backed by the tokenizers library")
        definition = tokenizer.backend_tokenizer.to_str()
        special = sorted(tokenizer.all_special_ids)
        digest = hashlib.sha256(f"{sorted(stops)} {special} {width} {definition}".encode()).hexdigest()
        folder = Path(os.environ.get("STRICTCALL_CACHE_DIR") or user_cache_path("strictcall"))
        path = folder / f"vocabulary-{_CACHE_VERSION}-{digest[:32]}.npz"
        added = {token.content: id for id, token in tokenizer.backend_tokenizer.get_added_tokens_decoder().items()}
        build = partial(cls, stop_tokens=stops, width=width, special=added, tokenizer_json=definition)
        try:
            tokens, trie = _load(path)
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            vocabulary = build(_spellings(orjson.loads(definition), special))
            _save(path, vocabulary)
            return vocabulary
        return build(tokens, trie=trie)

    def encode(self, text: str) -> list[int]:
        """The tokenizer's split of `text`, with no special token. Empty if this vocabulary has no tokenizer."""
        return self._tokenizer.encode(text, add_special_tokens=False).ids if self._tokenizer_json else []

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        """A copy of our own, since these settings would race with other users of the original."""
        tokenizer = Tokenizer.from_str(self._tokenizer_json or "")
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True
        return tokenizer


def _usable(tokens: list[bytes], stop_tokens: frozenset[int], width: int) -> list[bytes]:
    """One entry for each logit. A stop token spells nothing, even if the tokenizer takes it for text."""
    usable = tokens[:width] + [b""] * (width - len(tokens))
    for token in stop_tokens:
        usable[token] = b""
    return usable


def _spellings(definition: dict[str, Any], special: list[int]) -> list[bytes]:
    spell = _speller(definition)
    pieces = definition["model"]["vocab"]
    ids = pieces if isinstance(pieces, dict) else {piece: token for token, (piece, _) in enumerate(pieces)}
    spelled = {token: spell(piece) for piece, token in ids.items()}
    for added in definition["added_tokens"]:
        spelled[added["id"]] = b"" if added["special"] else spell(added["content"])
    spelled |= dict.fromkeys(special, b"")
    return [spelled.get(token, b"") for token in range(max(spelled) + 1)]


def _speller(definition: dict[str, Any]) -> Callable[[str], bytes]:
    decoder = definition["decoder"] or {}
    kinds = {step.get("type") for step in decoder.get("decoders", [decoder])}
    if "ByteLevel" in kinds:
        return _byte_level_speller()
    if "ByteFallback" in kinds or definition["model"].get("byte_fallback"):
        return _spell_sentencepiece
    raise ValueError("the tokenizer is neither byte-level BPE nor SentencePiece with byte fallback")


def _byte_level_speller() -> Callable[[str], bytes]:
    """Printable Latin-1 stands for itself; the other bytes take the code points from 256 up, in order."""
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    shifted = (byte for byte in range(256) if byte not in printable)
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + at): byte for at, byte in enumerate(shifted)}

    def spell(piece: str) -> bytes:
        try:
            return bytes(map(byte_of.__getitem__, piece))
        except KeyError:  # an added token, which the tokenizer's decoder also takes as it stands
            return piece.encode()

    return spell


def _spell_sentencepiece(piece: str) -> bytes:
    byte = _BYTE_TOKEN.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.replace("▁", " ").encode()


def _load(path: Path) -> tuple[list[bytes], TrieArrays]:
    """The archive's checksums catch damage, which matters because the kernels trust these arrays."""
    with path.open("rb") as file, np.load(file) as saved:
        text = saved["text"].tobytes()
        tokens = [text[start:end] for start, end in pairwise(saved["offsets"].tolist())]
        return tokens, TrieArrays(*(saved[name] for name in TrieArrays._fields))


def _save(path: Path, vocabulary: Vocabulary) -> None:
    text = np.frombuffer(b"".join(vocabulary.tokens), np.uint8)
    offsets = np.cumsum([0, *map(len, vocabulary.tokens)])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            whole = Path(scratch, path.name)
            np.savez(whole, text=text, offsets=offsets, **vocabulary.trie.arrays._asdict())
            whole.replace(path)
    except OSError as error:
        logger.warning("The vocabulary was not cached, so the next start prepares it again: %s", error)
