"""Tokenises a prompt within a limit. An agent sends its whole history at each turn, so known parts are remembered."""

from array import array
from itertools import chain
from threading import Lock

from cachetools import LRUCache, cached

from strictcall.models.controls import Controls
from strictcall.models.errors import PromptTooLong

CACHE_BYTES = 64 << 20


class PromptEncoder:
    def __init__(self, controls: Controls) -> None:
        self._controls = controls
        self._encode_part = cached(LRUCache(CACHE_BYTES, _size), lock=Lock())(self._encode_new_part)

    def encode(self, text: str, limit: int, salt: str) -> tuple[int, ...]:
        """A huge prompt is refused on the evidence of its beginning, with its length estimated from that."""
        size = 8 * limit + 1024
        while size < len(text):
            if (count := len(self._controls.encode(text[:size]))) > 2 * limit + 64:
                raise PromptTooLong(count * len(text) // size, limit)
            size *= 2
        parts = self._controls.independent_parts(text)
        tokens = tuple(chain.from_iterable(self._encode_part(part, salt)[1] for part in parts))
        if len(tokens) > limit:
            raise PromptTooLong(len(tokens), limit)
        return tokens

    def _encode_new_part(self, part: str, salt: str) -> tuple[str, array]:
        """The salt only keys the cache, so that timing tells no one what others have sent."""
        return part, array("I", self._controls.encode(part))


def _size(entry: tuple[str, array]) -> int:
    part, tokens = entry
    return part.__sizeof__() + tokens.__sizeof__() + 500
