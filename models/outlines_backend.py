"""Runs outlines' `Generator` on our grammar engine. It needs the `outlines` extra.

outlines picks its own backends from a fixed list of names, so we come in by `Generator(model, processor=...)`.
"""

import json
from dataclasses import replace
from typing import Any

import outlines
from outlines.processors import OutlinesLogitsProcessor
from outlines.types import dsl

from strictcall.grammars import Choice, Compiler, Description, Grammar, Repeat, Schema, SchemaOptions, Sequence, Text
from strictcall.models.logits_processor import GrammarProcessor, vocabulary_of

# outlines' own engine also writes only the keys that a class declares, in their order.
OPTIONS = SchemaOptions(declared_keys_only=True, ordered_keys=True, plain_integers=True, plain_escapes=True)

# The regular expressions that outlines gives to int, float, str, bool and None. Ours are always valid JSON numbers.
_PLAIN_TYPES: dict[str, Description] = {
    outlines.types.integer.pattern: Schema.of({"type": "integer"}, OPTIONS),
    outlines.types.number.pattern: Schema.of({"type": "number"}, OPTIONS),
    outlines.types.string.pattern: Schema.of({"type": "string"}, OPTIONS),
    outlines.types.boolean.pattern: Choice((Text("True"), Text("False"))),
    "None": Text("None"),
}


class OutlinesBackend:
    """Makes generators for one model from `outlines.from_transformers`. They share a cache of grammars."""

    def __init__(self, model: outlines.models.Transformers) -> None:
        if not isinstance(model, outlines.models.Transformers):
            raise TypeError(f"the model must come from outlines.from_transformers, not be a {type(model).__name__}")
        self.model = model
        self.compiler = Compiler(vocabulary_of(model.model, model.hf_tokenizer))

    def generator(self, output_type: Any) -> Any:
        """As `outlines.Generator(model, output_type)`. Raises `SchemaError`, or `TypeError` for a regex or a CFG."""
        return outlines.Generator(self.model, processor=_Processor(self.grammar(output_type)))

    def grammar(self, output_type: Any) -> Grammar:
        return self.compiler.compile(_describe(output_type))


class _Processor(OutlinesLogitsProcessor):
    def __init__(self, grammar: Grammar) -> None:
        super().__init__("torch")
        self._processor = GrammarProcessor(grammar)

    def reset(self) -> None:
        self._processor.reset()

    def process_logits(self, input_ids: Any, logits: Any) -> Any:
        return self._processor(input_ids, logits)


def _describe(output_type: Any) -> Description:
    match term := dsl.python_types_to_terms(output_type):
        case dsl.JsonSchema(whitespace_pattern=None):
            return Schema.of(json.loads(term.schema), OPTIONS)
        case dsl.JsonSchema(whitespace_pattern=""):
            return Schema.of(json.loads(term.schema), replace(OPTIONS, spacing="compact"))
        case dsl.JsonSchema():
            raise TypeError(f"a whitespace_pattern must be None or empty, not {term.whitespace_pattern!r}")
        case dsl.String(text):
            return Text(text)
        case dsl.Regex(pattern) if pattern in _PLAIN_TYPES:
            return _PLAIN_TYPES[pattern]
        case dsl.Choice(options) | dsl.Alternatives(options):
            return Choice(tuple(map(_describe, options)))
        case dsl.Sequence(parts):
            return Sequence(tuple(map(_describe, parts)))
        case dsl.Optional(body):
            return Repeat(_describe(body), 0, 1)
        case dsl.KleeneStar(body):
            return Repeat(_describe(body))
        case dsl.KleenePlus(body):
            return Repeat(_describe(body), 1)
        case dsl.QuantifyExact() | dsl.QuantifyMinimum() | dsl.QuantifyMaximum() | dsl.QuantifyBetween():
            count = getattr(term, "count", None)
            return Repeat(
                _describe(term.term), getattr(term, "min_count", count or 0), getattr(term, "max_count", count)
            )
    raise TypeError(
        f"strictcall does not take outlines' {type(term).__name__} terms, which {output_type!r:.80} needs. "
        "Use a JSON Schema or a class, with a pattern or a format on a string, or one of outlines' own backends"
    )
