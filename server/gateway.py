"""The one way from any API to the model, so that what holds for a caller holds alike in all of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from strictcall.models.conversation import Conversation, Sampling
from strictcall.models.model import Model
from strictcall.server.policy.ruling import Ruling, apply, check_raw
from strictcall.server.records.recorder import Recorder
from strictcall.server.visit import Visit
from strictcall.server.watched_turn import WatchedTurn


@dataclass(frozen=True)
class Gateway:
    """Its methods block, so they run in a worker thread. They raise every `BadRequest`, before a stream's 200."""

    _model: Model
    _recorder: Recorder

    @property
    def model_name(self) -> str:
        return self._model.name

    def prepare(self, visit: Visit, conversation: Conversation, sampling: Sampling) -> WatchedTurn:
        ruling = self._rule_on(visit, conversation)
        turn = self._model.prepare(ruling.conversation, sampling, visit.caller.name)
        return WatchedTurn(turn, visit, self._recorder, conversation.tools, ruling.rules_of)

    def prepare_text(self, visit: Visit, prompt: str | Sequence[int], sampling: Sampling) -> WatchedTurn:
        check_raw(visit.caller.policy)
        return WatchedTurn(self._model.prepare_text(prompt, sampling, visit.caller.name), visit, self._recorder)

    def count_tokens(self, visit: Visit, conversation: Conversation) -> int:
        return self._model.count_tokens(self._rule_on(visit, conversation).conversation, visit.caller.name)

    def _rule_on(self, visit: Visit, conversation: Conversation) -> Ruling:
        return apply(visit.caller.policy, conversation, self._model.settings.max_compile_work)
