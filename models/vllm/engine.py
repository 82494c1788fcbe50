"""The `Engine` that hands each job to vLLM. It serves one event loop: the first that gives it a job."""

import asyncio
import logging
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from vllm import AsyncLLMEngine, SamplingParams
from vllm.inputs import tokens_input
from vllm.sampling_params import RequestOutputKind

from strictcall.models.engine import LOWEST_LOGPROB, Job, Run, Score
from strictcall.models.errors import EngineFault, EngineStopped, GenerationError
from strictcall.models.vllm.order import DECLINED, KEY, Order

logger = logging.getLogger(__name__)

LOWEST_TEMPERATURE = 0.01  # vLLM would raise a lower one to this.


class VllmEngine:
    def __init__(self, llm: AsyncLLMEngine, stop_tokens: frozenset[int]) -> None:
        self.context_length: int = llm.model_config.max_model_len
        self._llm, self._stop_tokens, self._closed = llm, sorted(stop_tokens), False

    async def generate(self, job: Job) -> AsyncGenerator[Run, None]:
        """A mask cannot say "this token, if the model wants it". So where the voluntary token may come there is no
        mask, and if the model takes one that the grammar forbids, a second request goes on from there, masked.
        """
        order, cached_tokens = Order(job.grammar, job.sampling, job.voluntary_token), None
        written: list[int] = []
        while True:
            async with aclosing(self._request(job, order)) as outputs:
                async for output in outputs:
                    (choice,) = output.outputs
                    cached_tokens = output.num_cached_tokens if cached_tokens is None else cached_tokens
                    if tokens := tuple(choice.token_ids):
                        written += tokens
                        yield Run(tokens, _scores(choice, job.sampling.top_logprobs), cached_tokens or 0)
            if choice.finish_reason in ("stop", "length"):
                return
            if choice.stop_reason != DECLINED:
                raise GenerationError(choice.stop_reason) if choice.stop_reason else self._failure()
            # With the same seed, the new request would use the first one's random numbers again.
            seed = None if job.sampling.seed is None else (job.sampling.seed + len(written) + 1) % 2**63
            order = replace(order, sampling=replace(job.sampling, seed=seed), declined_after=tuple(written))

    def is_healthy(self) -> bool:
        return not (self._closed or self._llm.errored)

    def close(self) -> None:
        self._closed = True
        self._llm.shutdown()

    async def _request(self, job: Job, order: Order) -> AsyncGenerator[Any, None]:
        """vLLM's outputs. Closing this aborts the request, which frees its blocks."""
        sampling, written = order.sampling, order.declined_after or ()
        is_greedy = sampling.temperature < LOWEST_TEMPERATURE or sampling.top_p == 0
        try:
            parameters = SamplingParams(
                temperature=0 if is_greedy else sampling.temperature,
                top_p=sampling.top_p or 1,
                top_k=min(sampling.top_k or 0, self._llm.model_config.get_vocab_size()),  # It is sent in 64 bits.
                seed=sampling.seed,
                presence_penalty=sampling.presence_penalty,
                frequency_penalty=sampling.frequency_penalty,
                logit_bias=sampling.logit_bias or None,
                logprobs=sampling.top_logprobs,
                max_tokens=sampling.max_tokens and sampling.max_tokens - len(written),
                ignore_eos=True,  # Only the grammar's stop tokens end a reply.
                stop_token_ids=self._stop_tokens,
                detokenize=False,
                output_kind=RequestOutputKind.DELTA,
                extra_args={KEY: await asyncio.to_thread(order.to_json)},
            )
            prompt = tokens_input([*job.prompt, *written], cache_salt=job.salt or None)
            async with aclosing(self._llm.generate(prompt, parameters, uuid.uuid4().hex)) as outputs:
                async for output in outputs:
                    yield output
        except Exception as error:
            if self.is_healthy():
                logger.exception("A request failed in vLLM")
            raise self._failure() from error

    def _failure(self) -> GenerationError:
        return EngineFault() if self.is_healthy() else EngineStopped()


def _scores(choice: Any, alternatives: int | None) -> tuple[Score, ...]:
    """vLLM's are those after the mask. Each entry holds the sampled token and the likeliest ones."""
    if alternatives is None:
        return ()
    scores = []
    for token, entry in zip(choice.token_ids, choice.logprobs, strict=True):
        logprobs = {other: max(each.logprob, LOWEST_LOGPROB) for other, each in entry.items()}
        top = sorted(logprobs.items(), key=lambda pair: -pair[1])[:alternatives]
        scores.append(Score(logprobs[token], tuple(top)))
    return tuple(scores)
