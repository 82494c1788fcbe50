"""The one object that a server talks to: it prepares conversations, which then stream events."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary, WeakValueDictionary

from strictcall.grammars import Compiler, Description, Grammar, SchemaError, Vocabulary
from strictcall.grammars.pace import paced
from strictcall.models.call_grammar import TOOL, CallGrammar
from strictcall.models.checks import FinalCheck
from strictcall.models.conversation import Conversation, Sampling, Tool
from strictcall.models.engine import Engine, Job
from strictcall.models.environment import set_library_defaults
from strictcall.models.errors import BadRequest, BadSchema, Part, PromptTooLong
from strictcall.models.families import HOW_TO_CHOOSE
from strictcall.models.families.row import SLOT
from strictcall.models.parser import TurnParser
from strictcall.models.prompt import Prompt, Prompter
from strictcall.models.settings import ModelSettings
from strictcall.models.sizes import check_bytes, check_sizes
from strictcall.models.turn import ThinkingLimit, Turn
from strictcall.models.turn_grammar import ANY_TEXT, REPLY, TurnGrammar, callable_tools

MAX_BIASES = 1024  # One more would raise in vLLM's worker, and end every request.
UNKNOWN_FAMILY = (
    "this model's tool-call format was not recognised, so tools cannot be used; chat and structured replies work. "
    f"The operator can choose it: {HOW_TO_CHOOSE}"
)


class Model:
    def __init__(
        self,
        name: str,
        prompter: Prompter,
        vocabulary: Vocabulary,
        compiler: Compiler,
        engine: Engine,
        settings: ModelSettings,
    ) -> None:
        self.name, self.engine, self.settings = name, engine, settings
        self.family, self.context_length = prompter.family, engine.context_length
        self.count_grammar: Callable[[float | None], None] = lambda _: None
        """Is told the seconds that each turn's grammar took to compile, or None if it was cached."""

        self.failed_checks = 0
        """Finished calls and replies that the final check refused. Anything but 0 is a bug."""

        self._prompter, self._vocabulary, self.compiler = prompter, vocabulary, compiler
        self._call_grammar = CallGrammar(prompter.row, prompter.controls, vocabulary.stop_tokens)
        opening = (prompter.row.open[0] + prompter.row.call[0]).removeprefix(prompter.row.before_answer)
        opening = SLOT.split(opening)[0]
        self._call_opener = None if opening[:1] in ("", "{") else prompter.controls.encode(opening)[0]
        """The first token of a call, unless a structured reply begins with it too."""

        self._grammars: WeakValueDictionary[TurnGrammar, Grammar] = WeakValueDictionary()  # The compiler evicts them.
        self._descriptions: WeakKeyDictionary[Grammar, Description] = WeakKeyDictionary()
        self._control_texts = {token: text.encode() for text, token in prompter.controls.ids.items()}

    @classmethod
    def load(
        cls, name: str, settings: ModelSettings | None = None, progress: Callable[[str], None] = lambda _: None
    ) -> "Model":
        """Loads a hub name or a folder, telling `progress` of each step. Raises `LoadError`."""
        set_library_defaults(settings := settings or ModelSettings())
        progress("Importing torch and transformers")  # It takes seconds, and nothing else needs them.
        from strictcall.models import loading

        return cls(*loading.load(name, settings, progress), settings)

    @paced()
    def prepare(self, conversation: Conversation, sampling: Sampling, salt: str = "") -> Turn:
        """Renders, tokenises and compiles, so it blocks. Every refusal is raised here, as a `BadRequest`."""
        tools = self._callable_tools(conversation)
        prompt = self._write_prompt(conversation, self.context_length - 1, salt)
        sampling = self._fit(sampling, prompt.tokens)
        schemas = {TOOL + tool.name: tool.schema for tool in tools}
        if conversation.response_format is not None:
            schemas[REPLY] = conversation.response_format.schema
        check = FinalCheck(schemas, self._count_failed_check, {TOOL + tool.name: tool.rules for tool in tools})
        try:
            wanted = TurnGrammar.of(self._call_grammar, conversation, tools, prompt)
            description, grammar = self._compile(wanted, check)
        except SchemaError as error:
            raise _blame(error, conversation) from error

        may_call_or_reply = tools and conversation.tool_choice.mode == "auto" and conversation.response_format
        job = Job(prompt.tokens, description, sampling, salt, self._call_opener if may_call_or_reply else None)
        turn = self._turn(job, grammar, check, may_call=bool(tools))
        if prompt.thinking is None or conversation.thinking_budget is None:
            return turn
        closer = self._prompter.controls.encode(prompt.thinking.pad + prompt.thinking.close + prompt.thinking.gap)
        description, grammar = self._compile(replace(wanted, thinking_is_over=True), check)
        limit = ThinkingLimit(conversation.thinking_budget, tuple(closer), description, grammar.reader)
        return replace(turn, thinking_limit=limit)

    @paced()
    def prepare_text(self, prompt: str | Sequence[int], sampling: Sampling, salt: str = "") -> Turn:
        """A raw completion: no template, and a stream of `Content`. Control tokens in the text are taken as such."""
        limit = self.context_length - 1
        if isinstance(prompt, str):
            check_bytes(prompt, limit, self._prompter.encoder, self.settings)
        tokens = self._prompter.encode_raw(prompt, limit, salt) if isinstance(prompt, str) else tuple(prompt)
        if not tokens:
            raise BadRequest("the prompt must not be empty", "messages")
        if len(tokens) > limit:
            raise PromptTooLong(len(tokens), limit)
        self._check_tokens(tokens, "messages")
        job = Job(tokens, ANY_TEXT, self._fit(sampling, tokens), salt)
        return self._turn(job, self.compiler.compile(ANY_TEXT), FinalCheck({}, self._count_failed_check), False)

    @paced()
    def count_tokens(self, conversation: Conversation, salt: str = "") -> int:
        """The length of the prompt, even if the context cannot hold it. It blocks, but compiles nothing."""
        self._callable_tools(conversation)
        return len(self._write_prompt(conversation, sys.maxsize, salt).tokens)

    def is_healthy(self) -> bool:
        return self.engine.is_healthy()

    def close(self) -> None:
        self.engine.close()

    def _callable_tools(self, conversation: Conversation) -> list[Tool]:
        tools = callable_tools(conversation)
        if not conversation.messages:
            raise BadRequest("there must be at least one message", "messages")
        if tools and self.family is None:
            raise BadRequest(UNKNOWN_FAMILY, "tools")
        return tools

    def _write_prompt(self, conversation: Conversation, limit: int, salt: str) -> Prompt:
        check_sizes(conversation, limit, self._prompter.encoder, self.settings)
        return self._prompter.write(conversation, limit, salt)

    def _compile(self, wanted: TurnGrammar, check: FinalCheck) -> tuple[Description, Grammar]:
        if (grammar := self._grammars.get(wanted)) is not None:
            self.count_grammar(None)
        else:
            started = time.monotonic()
            grammar = self.compiler.compile(description := wanted.describe())
            check.vet()
            grammar.reader()  # The first one builds its tables, which should not happen on the event loop.
            self._descriptions[grammar] = description
            self._grammars[wanted] = grammar
            self.count_grammar(time.monotonic() - started)
        return self._descriptions[grammar], grammar

    def _fit(self, sampling: Sampling, prompt: tuple[int, ...]) -> Sampling:
        """Checked, and with a `max_tokens` that the context has room for."""
        if len(sampling.logit_bias) > MAX_BIASES:
            raise BadRequest(f"at most {MAX_BIASES} tokens can be given a bias", "logit_bias")
        self._check_tokens(sampling.logit_bias, "logit_bias")
        room = self.context_length - len(prompt)
        return replace(sampling, max_tokens=min(sampling.max_tokens or room, room))

    def _check_tokens(self, tokens: Iterable[int], part: Part) -> None:
        for token in tokens:
            if not 0 <= token < self._vocabulary.width:
                raise BadRequest(f"token {token} is not in the vocabulary of {self._vocabulary.width}", part)

    def _turn(self, job: Job, grammar: Grammar, check: FinalCheck, may_call: bool) -> Turn:
        def new_parser() -> TurnParser:
            return TurnParser(grammar.reader(), check, job.sampling.stop, may_call, self.settings)

        return Turn(self.engine, job, new_parser, self._vocabulary.stop_tokens, self._spell)

    def _count_failed_check(self) -> None:
        self.failed_checks += 1

    def _spell(self, token: int) -> bytes:
        """A model can have more logits than its tokenizer has tokens."""
        tokens = self._vocabulary.tokens
        return self._control_texts.get(token) or (tokens[token] if token < len(tokens) else b"")


def _blame(error: SchemaError, conversation: Conversation) -> BadSchema:
    for index, tool in enumerate(conversation.tools):
        if error.label == TOOL + tool.name:
            return BadSchema(f"the schema of tool {tool.name!r} cannot be enforced: {error}", "tools", index)
    if error.label == REPLY or not conversation.tools:
        return BadSchema(f"the schema of the response format cannot be enforced: {error}", "response_format")
    return BadSchema(f"the tools cannot be enforced: {error.reason}", "tools")
