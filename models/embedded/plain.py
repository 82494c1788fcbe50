"""transformers' model code as it comes: one request at a time, with the model's own cache as its state.

It serves the models that `flat.py` cannot, such as those with recurrent or sliding-window layers, and is its twin.
"""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from strictcall.models.embedded.network import Feed

STATE_NAMES = ("cache", "past_key_values", "cache_params")  # It depends on the model and on transformers' version.
MAX_SNAPSHOTS = 256  # Each look-up visits them all.


class PlainNetwork:
    is_flat = False

    def __init__(self, model: Any) -> None:
        self._model, self.device = model.eval(), model.device
        self._parameters = set(inspect.signature(model.forward).parameters)
        self._state_name = next((name for name in STATE_NAMES if name in self._parameters), "")
        self.width = len(self._after([1, 2])[0])
        self.can_resume = self._probe()

    @torch.inference_mode()
    def forward(self, feeds: Sequence[Feed]) -> list[Tensor]:
        (feed,) = feeds
        inputs = {
            "input_ids": torch.tensor([feed.tokens]).to(self.device, non_blocking=True),
            "position_ids": torch.arange(feed.position, feed.position + len(feed.tokens), device=self.device)[None],
            "logits_to_keep": 1,
            self._state_name: feed.state,
        }
        output = self._model(**{name: inputs[name] for name in inputs.keys() & self._parameters}, use_cache=True)
        if self._state_name not in output:
            raise self._unusable()
        logits, feed.state = output.logits[0, -1], output[self._state_name]
        return [logits if columns is None else logits[columns] for _, columns in feed.wanted]

    def new_prefix_cache(self, capacity: int) -> "Snapshots":
        return Snapshots(capacity if self.can_resume else 0)

    def _after(self, tokens: list[int], position: int = 0, state: Any = None) -> tuple[Tensor, Any]:
        (logits,) = self.forward([feed := Feed(tokens, position, state)])
        return logits.float(), feed.state

    def _probe(self) -> bool:
        """Refuses a model that loses its state, and tells whether several tokens can follow a state in one pass.

        Some recurrent layers silently start afresh when given more than one token.
        """
        tokens = list(range(self.width // 2, self.width // 2 + 16))
        whole, _ = self._after(tokens)
        alone, _ = self._after(tokens[15:])
        _, state = self._after(tokens[:14])
        resumed, _ = self._after(tokens[14:], 14, _copy(state))
        stepped, _ = self._after(tokens[15:], 15, self._after(tokens[14:15], 14, state)[1])
        rounding = (stepped - whole).abs().max()
        if rounding > (alone - whole).abs().max() / 2:
            raise self._unusable()
        slack = max(torch.finfo(self._model.dtype).eps, 1e-5) * whole.abs().max()
        return bool((resumed - whole).abs().max() <= 4 * rounding + slack)

    def _unusable(self) -> ValueError:
        return ValueError(f"{type(self._model).__name__} keeps its state in a way that this engine cannot use")


@dataclass(frozen=True, eq=False)
class _Snapshot:
    salt: str
    tokens: np.ndarray
    state: Any
    size: int

    def begins(self, salt: str, tokens: np.ndarray) -> bool:
        return salt == self.salt and np.array_equal(self.tokens, tokens[: len(self.tokens)])


class Snapshots:
    """A prefix cache of whole states. Each serves only the prompts that begin with all of its tokens."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._snapshots: list[_Snapshot] = []  # Least recently used first.

    @property
    def size(self) -> int:
        return sum(snapshot.size for snapshot in self._snapshots)

    def find(self, salt: str, tokens: Sequence[int]) -> tuple[int, Any]:
        best = self._use_longest(salt, np.array(tokens))
        return (len(best.tokens), _copy(best.state)) if best else (0, None)

    def keep(self, salt: str, tokens: Sequence[int], state: Any) -> None:
        known = self._use_longest(salt, array := np.array(tokens))
        if (known and len(known.tokens) == len(tokens)) or (size := _size(state)) > self._capacity:
            return
        self._snapshots.append(_Snapshot(salt, array, _copy(state), size))
        while self.size > self._capacity or len(self._snapshots) > MAX_SNAPSHOTS:
            del self._snapshots[0]

    def _use_longest(self, salt: str, tokens: np.ndarray) -> _Snapshot | None:
        usable = (snapshot for snapshot in self._snapshots if snapshot.begins(salt, tokens))
        if best := max(usable, key=lambda snapshot: len(snapshot.tokens), default=None):
            self._snapshots.remove(best)
            self._snapshots.append(best)
        return best


@torch.inference_mode()
def _copy(state: Any) -> Any:
    return copy.deepcopy(state)


def _size(state: Any) -> int:
    """The bytes that a state keeps alive."""
    if isinstance(state, Tensor):
        return state.untyped_storage().nbytes()
    if isinstance(state, list | tuple):
        return sum(map(_size, state))
    members = state if isinstance(state, dict) else getattr(state, "__dict__", {})
    return 0 if isinstance(state, type) else sum(map(_size, members.values()))
