"""vLLM's scheduler, with our masks and forced runs. All use of vLLM's internals is here, for the versions in `launch`.

vLLM 0.36 has only the new model runner. The CPU build of 0.32 has the old one, and schedules synchronously.
"""

import logging
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.output import NewRequestData, SchedulerOutput
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output.request import StructuredOutputRequest

from strictcall.grammars import Compiler
from strictcall.grammars.pace import paced
from strictcall.models.lookahead import shortest_run
from strictcall.models.settings import ModelSettings
from strictcall.models.vllm.guide import Guide, Masks
from strictcall.models.vllm.launch import load_grammars
from strictcall.models.vllm.order import KEY, Order

logger = logging.getLogger(__name__)

COMPILE_THREADS = 32  # Far more than cores, so that slow compiles share time with a quick one and do not queue it.
CACHED_COMPILE_SECONDS = 0.001
GIL_SLICE_SECONDS = 0.0002  # What the scheduler waits for a compile to yield, many times a step. Python's is 0.005.


def create(*, vllm_config: Any, structured_output_manager: Any, **arguments: Any) -> Scheduler:
    """vLLM calls this in place of its scheduler's class."""
    settings = ModelSettings(**vllm_config.additional_config[KEY])
    _, compiler = load_grammars(vllm_config.model_config, settings)
    sys.setswitchinterval(GIL_SLICE_SECONDS)
    kind = GuidedAsyncScheduler if vllm_config.scheduler_config.async_scheduling else GuidedScheduler
    masker = Masker(vllm_config, compiler.vocabulary.words)
    return kind(compiler, settings, vllm_config=vllm_config, structured_output_manager=masker, **arguments)


class Masker:
    """What the scheduler needs of a `StructuredOutputManager`. vLLM's own may withhold masks during reasoning."""

    def __init__(self, vllm_config: Any, words: int) -> None:
        # 0.36 gives each request the same number of rows. 0.32 gives it one, and one for each draft that it has.
        fixed_drafts = getattr(vllm_config, "num_spec_tokens_for_verification", None)
        self._stride = None if fixed_drafts is None else 1 + fixed_drafts
        self._masks = Masks(vllm_config.scheduler_config.max_num_seqs * (1 + vllm_config.num_speculative_tokens), words)

    def grammar_bitmask(self, requests: dict[str, Request], ids: list[str], drafts: dict[str, list[int]]) -> np.ndarray:
        batch = []
        for request_id in ids:
            own: Sequence[int] = drafts.get(request_id, ())
            batch.append((requests[request_id].structured_output_request.grammar, own, self._stride or 1 + len(own)))
        return self._masks.fill(batch)

    def accept_tokens(self, request: Request, tokens: list[int]) -> bool:
        return True  # `_update_request_with_output` has judged them.

    def trim_spec_tokens(self, request: Request, drafts: list[int]) -> list[int]:
        return drafts  # A draft that the grammar refuses is rejected under its mask.

    validate_tokens = trim_spec_tokens  # Its name in 0.32.


class GuidedScheduler(Scheduler):
    def __init__(self, compiler: Compiler, settings: ModelSettings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._compiler, self._compiling = compiler, ThreadPoolExecutor(COMPILE_THREADS, "strictcall-compile")
        self._extended: set[str] = set()  # Requests with forced tokens that the workers have yet to hear of.
        self._shortest_run = shortest_run(settings, self.vllm_config.device_config.device_type)
        if self._shortest_run and (self.vllm_config.speculative_config or self.has_mamba_layers):
            logger.warning("Forced runs are off: they are not used with speculative decoding or recurrent layers")
            self._shortest_run = None
        if self._shortest_run and self.scheduler_config.async_scheduling:
            self._shortest_run = max(self._shortest_run, 2)  # A run wastes the step in flight, so one saves nothing.

    def add_request(self, request: Request) -> None:
        # vLLM holds the request until the future is done, and fails it alone if that raises.
        guide = self._compiling.submit(self._new_guide, request.sampling_params.extra_args.pop(KEY))
        request.structured_output_request = StructuredOutputRequest(StructuredOutputsParams(grammar=KEY), guide)
        request.status = RequestStatus.WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR
        super().add_request(request)
        wait([guide], CACHED_COMPILE_SECONDS)  # So that a known grammar makes the very next step.

    def schedule(self, *arguments: Any, **options: Any) -> SchedulerOutput:
        output = super().schedule(*arguments, **options)
        if self._extended:
            for request_id in self._extended.intersection(output.scheduled_cached_reqs.req_ids):
                self._send_as_new(self.requests[request_id], output)
            self._extended = (self._extended - output.num_scheduled_tokens.keys()) & self.requests.keys()
        return output

    def _new_guide(self, text: str) -> Guide:
        try:
            with paced(others_wait=lambda: self.running):
                order = Order.from_json(text)
                return Guide(self._compiler.compile(order.grammar), order)
        except Exception:
            logger.exception("A request's grammar did not compile")
            raise

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        tokens, stopped = super()._update_request_with_output(request, new_token_ids, is_stale)
        guide: Guide = request.structured_output_request.grammar
        tokens = tokens[: guide.take(tokens)]
        can_extend = request.status == RequestStatus.RUNNING and request.num_computed_tokens <= request.num_tokens
        if can_extend and not (is_stale or guide.stop_reason) and (run := guide.take_forced_run(self._shortest_run)):
            run, stopped = self._extend(request, run)
            tokens += run
        if guide.stop_reason:
            request.status, request.stop_reason, stopped = RequestStatus.FINISHED_ERROR, guide.stop_reason, True
        return tokens, stopped

    def _extend(self, request: Request, run: list[int]) -> tuple[list[int], bool]:
        """Appends the run, or what the token limit leaves of it. The next step reads it like a short prompt."""
        self._extended.add(request.request_id)
        # A step in flight is reading the last sampled token. Its KV stands, but the run replaces what it samples.
        request.drop_stale_output, request.num_stale_output_tokens = True, request.num_in_flight_tokens
        request.num_output_placeholders = request.num_output_placeholder_steps = 0
        return Scheduler._update_request_with_output(self, request, run, is_stale=True)

    def _send_as_new(self, request: Request, output: SchedulerOutput) -> None:
        """A worker knows only the tokens that it sampled. Told of a request anew, it takes ours and keeps the KV."""
        known, tokens = output.scheduled_cached_reqs, list(request.all_token_ids)
        at = known.req_ids.index(request.request_id)
        new = NewRequestData.from_request(request, self.kv_cache_manager.get_block_ids(request.request_id), tokens)
        new.num_computed_tokens = known.num_computed_tokens[at]
        if not getattr(self, "use_v2_model_runner", True):
            new.prompt_token_ids = tokens
        output.scheduled_new_reqs.append(new)
        columns = known.new_token_ids, known.new_block_ids, known.num_computed_tokens, known.num_output_tokens
        for column in (known.req_ids, *columns):
            del column[at : at + 1]  # `new_token_ids` is empty without pipeline parallelism.


class GuidedAsyncScheduler(GuidedScheduler, AsyncScheduler):
    pass
