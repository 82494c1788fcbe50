"""The one way from any API to the model, so that what holds for a caller holds alike in all of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from strictcall.models.conversation import Conversation, Sampling
from strictcall.models.model import Model
from strictcall.models.turn import Turn
from strictcall.server.access import Caller


@dataclass(frozen=True)
class Gateway:
    """Its methods block, so they run in a worker thread. They raise every `BadRequest`, before a stream's 200."""

    _model: Model

    @property
    def model_name(self) -> str:
        return self._model.name

    def prepare(self, caller: Caller, conversation: Conversation, sampling: Sampling) -> Turn:
        return self._model.prepare(conversation, sampling, caller.name)

    def prepare_text(self, caller: Caller, prompt: str | Sequence[int], sampling: Sampling) -> Turn:
        return self._model.prepare_text(prompt, sampling, caller.name)

    def count_tokens(self, caller: Caller, conversation: Conversation) -> int:
        return self._model.count_tokens(conversation, caller.name)
