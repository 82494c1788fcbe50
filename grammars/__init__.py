"""A cached compiler from JSON Schemas to token-level grammars."""

from strictcall.grammars.compiler import Compiler, check
from strictcall.grammars.composition import Closed, Opened
from strictcall.grammars.description import (
    Capture,
    Choice,
    Description,
    FreeText,
    Repeat,
    Schema,
    SchemaOptions,
    Sequence,
    Text,
    Token,
)
from strictcall.grammars.errors import SchemaError
from strictcall.grammars.grammar import Grammar, Matcher
from strictcall.grammars.reader import Piece, Reader, Written
from strictcall.grammars.rehearsal import warm_up
from strictcall.grammars.schema.normal import Guard
from strictcall.grammars.vocabulary import Vocabulary

__all__ = [
    "Capture",
    "Choice",
    "Closed",
    "Compiler",
    "Description",
    "FreeText",
    "Grammar",
    "Guard",
    "Matcher",
    "Opened",
    "Piece",
    "Reader",
    "Repeat",
    "Schema",
    "SchemaError",
    "SchemaOptions",
    "Sequence",
    "Text",
    "Token",
    "Vocabulary",
    "Written",
    "check",
    "warm_up",
]
