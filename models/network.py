"""transformers' model code, one forward pass at a time. All tensors of the embedded engine stay in this file."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers.cache_utils import DynamicCache, DynamicLayer

State = Any
"""What the model remembers of the tokens so far: a transformers cache, or None before the first."""


class Network:
    def __init__(self, model: Any) -> None:
        self._model = model.eval()
        parameters = inspect.signature(model.forward).parameters
        self._state_name = "past_key_values" if "past_key_values" in parameters else "cache_params"
        self._last_logits_only = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}

        logits, state = self.forward([0, 1], None)
        self.width = len(logits)
        # Sliding windows forget, and recurrent layers overwrite. Only plain attention can go back to an earlier token.
        self.can_crop = type(state) is DynamicCache and all(type(layer) is DynamicLayer for layer in state.layers)

    @torch.inference_mode()
    def forward(self, tokens: Sequence[int], state: State) -> tuple[np.ndarray, State]:
        """The logits after the last token, and the state after it. `state` is used up."""
        inputs = {"input_ids": torch.tensor([tokens], device=self._model.device), self._state_name: state}
        output = self._model(**inputs, **self._last_logits_only, use_cache=True)
        return output.logits[0, -1].float().cpu().numpy(), output[self._state_name]

    @torch.inference_mode()
    def copy(self, state: State, drop: int = 0) -> State:
        """An independent state, without the last `drop` tokens."""
        if not self.can_crop:
            assert drop == 0
            return copy.deepcopy(state)
        # Plain layers grow by concatenation and never write in place, so the tensors can be shared.
        twin = copy.copy(state)
        twin.layers = [copy.copy(layer) for layer in state.layers]
        twin.crop(-drop)
        return twin

    def size(self, state: State) -> int:
        """The bytes that a state keeps alive."""
        if isinstance(state, torch.Tensor):
            return state.untyped_storage().nbytes()
        if isinstance(state, list | tuple):
            return sum(map(self.size, state))
        members = state if isinstance(state, dict) else getattr(state, "__dict__", {})
        return 0 if isinstance(state, type) else sum(map(self.size, members.values()))
