"""A real `Model` on an engine that plays scripts, under the real grammar, in place of running weights."""

import asyncio
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from tokenizing import GRANITE, SMOLLM2, SMOLLM3, load_tokenizer

from strictcall.grammars import Compiler, Vocabulary
from strictcall.models.engine import Run, Score
from strictcall.models.errors import GenerationError
from strictcall.models.model import Model
from strictcall.models.prompt import Prompter
from strictcall.models.settings import ModelSettings
from strictcall.models.tokenizer import stop_tokens

__all__ = ["GRANITE", "SMOLLM2", "SMOLLM3", "ScriptedEngine", "scripted_model"]


@dataclass
class ScriptedEngine:
    """Each job plays the next script, and the last one repeats. The stop token follows the script.

    A script is text, a token id, an exception to raise, or a list of those. A token that the grammar does not allow
    is a `GenerationError`.
    """

    tokenizer: object
    vocabulary: Vocabulary
    compiler: Compiler
    scripts: list
    context_length: int = 8192
    delay: float = 0
    run_length: int = 1
    healthy: bool = True
    jobs: list = field(default_factory=list)
    running: int = 0
    tokens_sent: int = 0

    @property
    def prompts(self):
        return [self.tokenizer.decode(job.prompt) for job in self.jobs]

    async def generate(self, job):
        self.jobs.append(job)
        script = self.scripts.pop(0) if len(self.scripts) > 1 else self.scripts[0]
        tokens = []
        for part in script if isinstance(script, list) else [script]:
            tokens += self.tokenizer.encode(part, add_special_tokens=False) if isinstance(part, str) else [part]
        tokens = [*tokens, self.tokenizer.eos_token_id][: job.sampling.max_tokens]
        matcher = self.compiler.compile(job.grammar).matcher()
        self.running += 1
        try:
            for start in range(0, len(tokens), self.run_length):
                await asyncio.sleep(self.delay)
                run = tuple(tokens[start : start + self.run_length])
                for token in run:
                    if isinstance(token, Exception):
                        raise token
                    self._obey(matcher, token)
                self.tokens_sent += len(run)
                yield Run(run, self._scores(run, job.sampling.top_logprobs))
        finally:
            self.running -= 1

    def _obey(self, matcher, token):
        mask = np.zeros(self.vocabulary.words, np.int32)
        matcher.fill_mask(mask)
        allowed = bool(mask[token // 32] >> (token % 32) & 1)
        assert matcher.advance(token) == allowed, "the mask and the matcher disagree"
        if not allowed:
            raise GenerationError(f"the grammar does not allow {self.tokenizer.decode([token])!r} here")

    def _scores(self, run, alternatives):
        if alternatives is None:
            return ()
        return tuple(Score(-0.5, tuple((token - i, -0.5 - i) for i in range(alternatives))) for token in run)

    def is_healthy(self):
        return self.healthy

    def close(self):
        self.healthy = False


@cache
def _compiler(name, stops):
    vocabulary = Vocabulary.from_tokenizer(load_tokenizer(name), stops)
    return vocabulary, Compiler(vocabulary)


@cache
def _prompter(name, template, family):
    return Prompter(load_tokenizer(name, template), "a-model" if template else name, family)


def scripted_model(*scripts, tokenizer=GRANITE, template=None, settings=None, **engine_options):
    """`template` replaces the tokenizer's own chat template. Other options are `ScriptedEngine`'s fields."""
    settings = settings or ModelSettings()
    prompter = _prompter(tokenizer, template, settings.family)
    vocabulary, compiler = _compiler(tokenizer, frozenset(stop_tokens(load_tokenizer(tokenizer), prompter, None)))
    engine = ScriptedEngine(load_tokenizer(tokenizer), vocabulary, compiler, list(scripts or [""]), **engine_options)
    return Model(tokenizer, prompter, vocabulary, compiler, engine, settings)
