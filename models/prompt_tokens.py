"""Tokenises a prompt within a limit. An agent sends its whole history at each turn, so known parts are remembered."""

import re
from array import array
from itertools import chain
from threading import Lock

from cachetools import LRUCache, cached

from strictcall.grammars.pace import give_way, unpaced
from strictcall.models.controls import Controls
from strictcall.models.errors import PromptTooLong

CACHE_BYTES = 64 << 20
BYTES_PER_TOKEN = 6  # Real text has fewer, so a text with more for each token of the limit is probably too long.
PIECE = 4096  # characters

_MAY_SHRINK = re.compile(r"\\u....|\s\s+")  # A past call is written anew, without its escapes and its indentation.


class PromptEncoder:
    def __init__(self, controls: Controls, cache_bytes: int = CACHE_BYTES) -> None:
        self._controls = controls
        self._encode_part = cached(LRUCache(cache_bytes, _size), lock=Lock())(self._encode_new_part)

    def encode(self, text: str, limit: int, salt: str) -> tuple[int, ...]:
        self.refuse_huge(text, limit)
        parts = self._controls.independent_parts(text)
        tokens = tuple(chain.from_iterable(self._encode_part(part, salt)[1] for part in parts))
        if len(tokens) > limit:
            raise PromptTooLong(len(tokens), limit)
        return tokens

    def refuse_huge(self, text: str, limit: int, is_rendered: bool = True) -> None:
        """Refuses on the evidence of the text's beginning, with its length estimated from that."""
        if utf8_size(text) <= BYTES_PER_TOKEN * limit:
            return
        count = 0
        for start in range(0, len(text), PIECE):
            piece = text[start : start + PIECE]
            count += len(self._controls.encode(piece if is_rendered else _MAY_SHRINK.sub("", piece)))
            if count > limit + limit // 4 + 64:  # A cut adds tokens, and a template may save some.
                raise PromptTooLong(count * len(text) // (start + len(piece)), limit)
            give_way()

    def estimate(self, text: str) -> int:
        sample = text[: 8 * PIECE]
        return len(self._controls.encode(sample)) * len(text) // len(sample)

    def _encode_new_part(self, part: str, salt: str) -> tuple[str, array]:
        """The salt only keys the cache, so that timing tells no one what others have sent."""
        give_way()
        with unpaced():
            return part, array("I", self._controls.encode(part))


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def _size(entry: tuple[str, array]) -> int:
    part, tokens = entry
    return part.__sizeof__() + tokens.__sizeof__() + 500
