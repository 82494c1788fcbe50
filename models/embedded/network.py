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

STATE_NAMES = (
    "cache",
    "past_key_values",
    "cache_params",
)  # The name depends on the model and on transformers' version.


class Network:
    def __init__(self, model: Any) -> None:
        self._model, self.device_type = model.eval(), model.device.type
        self._parameters = set(inspect.signature(model.forward).parameters)
        self._state_name = next((name for name in STATE_NAMES if name in self._parameters), "")

        logits, state = self.forward([1, 2], 0, None)
        self.width = len(logits)
        # Sliding windows forget, and recurrent layers overwrite. Only plain attention can go back to an earlier token.
        self.can_crop = type(state) is DynamicCache and all(type(layer) is DynamicLayer for layer in state.layers)
        self.can_resume = self._probe()
        """Whether several tokens can follow a state in one pass, as chunked prompts and prefix reuse need."""

    @torch.inference_mode()
    def forward(self, tokens: Sequence[int], position: int, state: State) -> tuple[np.ndarray, State]:
        """The logits after the last token, and the state there. `state` has seen `position` tokens, and is used up."""
        device = self._model.device
        inputs = {
            "input_ids": torch.tensor([tokens], device=device),
            "position_ids": torch.arange(position, position + len(tokens), device=device)[None],
            "logits_to_keep": 1,
            self._state_name: state,
        }
        output = self._model(**{name: inputs[name] for name in inputs.keys() & self._parameters}, use_cache=True)
        if self._state_name not in output:
            raise self._unusable()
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

    def _probe(self) -> bool:
        """Refuses a model that loses its state, and tells whether several tokens can follow a state in one pass.

        Some recurrent layers silently start afresh when given more than one token.
        """
        tokens = list(range(self.width // 2, self.width // 2 + 16))
        whole, _ = self.forward(tokens, 0, None)
        alone, _ = self.forward(tokens[15:], 0, None)
        _, state = self.forward(tokens[:14], 0, None)
        resumed, _ = self.forward(tokens[14:], 14, self.copy(state))
        stepped, _ = self.forward(tokens[15:], 15, self.forward(tokens[14:15], 14, state)[1])
        rounding = np.abs(stepped - whole).max()
        if rounding > np.abs(alone - whole).max() / 2:
            raise self._unusable()
        return self.can_crop or bool(np.abs(resumed - whole).max() <= 4 * rounding + 1e-5 * np.abs(whole).max())

    def _unusable(self) -> ValueError:
        return ValueError(f"{type(self._model).__name__} keeps its state in a way that this engine cannot use")
