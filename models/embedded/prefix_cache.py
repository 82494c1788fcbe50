"""Model states kept from earlier requests, so that a shared beginning is computed once. Used by one thread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from strictcall.models.embedded.network import Network, State

MAX_ENTRIES = 256  # Each look-up visits them all.


@dataclass(frozen=True, eq=False)
class _Entry:
    salt: str
    tokens: np.ndarray
    state: State
    size: int

    def shared_with(self, salt: str, tokens: np.ndarray) -> int:
        length = min(len(tokens), len(self.tokens)) if salt == self.salt else 0
        differences = np.flatnonzero(self.tokens[:length] != tokens[:length])
        return int(differences[0]) if len(differences) else length


class PrefixCache:
    def __init__(self, network: Network, capacity: int) -> None:
        self._network, self._capacity = network, capacity
        self._entries: list[_Entry] = []  # Least recently used first.

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self._entries)

    def find(self, salt: str, tokens: Sequence[int]) -> tuple[int, State]:
        """The longest known beginning of `tokens`: its length, and a state of the caller's own."""
        wanted = np.array(tokens)
        length, best = 0, None
        for entry in self._entries:
            shared = entry.shared_with(salt, wanted)
            if shared > length and (self._network.can_crop or shared == len(entry.tokens)):
                length, best = shared, entry
        if best is None:
            return 0, None
        self._entries.remove(best)
        self._entries.append(best)
        return length, self._network.copy(best.state, drop=len(best.tokens) - length)

    def keep(self, salt: str, tokens: Sequence[int], state: State) -> None:
        """Keeps a copy of `state`, which has seen exactly `tokens`."""
        if (size := self._network.size(state)) > self._capacity:
            return
        new = _Entry(salt, np.array(tokens), self._network.copy(state), size)
        self._entries = [entry for entry in self._entries if not self._covers(new, entry)]
        if not any(self._covers(entry, new) for entry in self._entries):
            self._entries.append(new)
        while self.size > self._capacity or len(self._entries) > MAX_ENTRIES:
            del self._entries[0]

    def _covers(self, longer: _Entry, shorter: _Entry) -> bool:
        is_prefix = shorter.shared_with(longer.salt, longer.tokens) == len(shorter.tokens)
        return is_prefix and (self._network.can_crop or len(longer.tokens) == len(shorter.tokens))
