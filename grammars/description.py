"""What a grammar is made of, as plain data: hashable, so that it keys the cache, and able to cross processes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from strictcall.grammars.jsontext import dump_schema


@dataclass(frozen=True, slots=True)
class Text:
    """Exactly this text, however it is split into tokens."""

    text: str


@dataclass(frozen=True, slots=True)
class Token:
    """Exactly this token. It is the only way to allow a special token, which spells no text."""

    id: int


@dataclass(frozen=True, slots=True)
class FreeText:
    """Any text, even none, that holds no marker. It ends at a marker, at a `Token` or where the grammar ends."""

    markers: tuple[str, ...] = ()

    forbidden: str = ""
    """A pattern that finds no match in the text, for a format whose calls begin like an answer."""


@dataclass(frozen=True, slots=True)
class Sequence:
    parts: tuple[Description, ...]


@dataclass(frozen=True, slots=True)
class Choice:
    options: tuple[Description, ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    body: Description
    at_least: int = 0
    at_most: int | None = None


@dataclass(frozen=True, slots=True)
class Capture:
    """`body`, which a `Reader` reports under `name`. Captures may nest."""

    name: str
    body: Description


@dataclass(frozen=True, slots=True)
class Pairs:
    """An object as `before_key KEY before_value VALUE after_value` for each member, with nothing around them.

    A string is raw text, and any other value is JSON. In these markers, a special token's name stands for the token.
    """

    before_key: str
    before_value: str
    after_value: str

    before_json: str = ""
    """Takes the place of `before_value` where the value is no string, in a format that tells them apart."""

    python_words: bool = False
    """A whole value may also be `True`, `False` or `None`."""


@dataclass(frozen=True, slots=True)
class PythonLiterals:
    """An object as keyword arguments, in their parentheses: `(key='text', other=[True, {'a': None}])`."""


@dataclass(frozen=True, slots=True)
class BareLiterals:
    """Like compact JSON, but keys have no quotes, and a string is raw text between two `quote` markers."""

    quote: str


Encoding = Pairs | PythonLiterals | BareLiterals


@dataclass(frozen=True, slots=True)
class SchemaOptions:
    """Choices that JSON Schema leaves open. The defaults give its plain meaning."""

    spacing: Literal["flexible", "spaced", "compact"] = "flexible"
    """Capped whitespace anywhere inside the value, exactly `", "` and `": "`, or none."""

    object_only: bool = False
    """The value is an object, whatever else the schema allows."""

    declared_keys_only: bool = False
    """An object that lists properties and is silent on others takes no others."""

    ordered_keys: bool = False
    """An object whose properties are all required keeps their order."""

    plain_integers: bool = False
    """An integer is written `1`, never `1.0`, which typed clients refuse."""

    plain_escapes: bool = False
    """Under a pattern or a format, printable ASCII takes no `\\u` escape, which a blocked model would flee into."""

    encoding: Encoding | None = None
    """How the value is spelled, if not as JSON. It is then an object, and a `Reader` gives it as JSON."""


@dataclass(frozen=True, slots=True)
class Schema:
    """One JSON value that satisfies a schema. A `SchemaError` carries `label`, to say which of several it was."""

    text: str
    options: SchemaOptions = SchemaOptions()
    label: str = ""

    rules: tuple[str, ...] = ()
    """More schemas that the value must satisfy. Each is a document of its own, and declares no key."""

    @classmethod
    def of(
        cls, schema: Any, options: SchemaOptions = SchemaOptions(), label: str = "", rules: tuple[Any, ...] = ()
    ) -> Schema:
        texts = tuple([dump_schema(rule, label).decode() for rule in rules])
        return cls(dump_schema(schema, label).decode(), options, label, texts)


Description = Text | Token | FreeText | Sequence | Choice | Repeat | Capture | Schema
