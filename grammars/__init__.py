"""A cached compiler from JSON Schemas to token-level grammars."""

from strictcall.grammars.compiler import Compiler, check
from strictcall.grammars.composition import Closed, Opened
from strictcall.grammars.description import (
    BareLiterals,
    Capture,
    Choice,
    Description,
    Encoding,
    FreeText,
    Pairs,
    PythonLiterals,
    Repeat,
    Schema,
    SchemaOptions,
    Sequence,
    Text,
    Token,
)
from strictcall.grammars.encoding.writing import write_object
from strictcall.grammars.errors import SchemaError
from strictcall.grammars.grammar import Grammar, Matcher
from strictcall.grammars.reader import Piece, Reader, Written
from strictcall.grammars.rehearsal import warm_up
from strictcall.grammars.schema.normal import Guard
from strictcall.grammars.vocabulary import Vocabulary

__all__ = [
    "BareLiterals",
    "Capture",
    "Choice",
    "Closed",
    "Compiler",
    "Description",
    "Encoding",
    "FreeText",
    "Grammar",
    "Guard",
    "Matcher",
    "Opened",
    "Pairs",
    "Piece",
    "PythonLiterals",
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
    "write_object",
]
