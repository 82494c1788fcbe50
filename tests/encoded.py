"""Small encodings of each kind, a vocabulary whose tokens cross their markers, and ways to read what they spell."""

import json
from functools import cache

from matching import STOP, allowed, small_vocabulary

from strictcall.grammars import (
    BareLiterals,
    Capture,
    Closed,
    Compiler,
    Pairs,
    PythonLiterals,
    Schema,
    SchemaOptions,
    Sequence,
    Text,
    Vocabulary,
)

TAGS = Pairs("<p=", ">\n", "\n</p>\n", python_words=True)
TYPED = Pairs('<§p="', '" s>', "</§p>\n", before_json='" j>')
PYTHON, MARKED, SPECIAL = PythonLiterals(), BareLiterals("<q>"), BareLiterals("§")
ENCODINGS = {"tags": TAGS, "typed": TYPED, "python": PYTHON, "marked": MARKED, "special": SPECIAL}
SECTION = 257  # the special token that is named "§"

_CROSSING = ["<p=", "<p=a>\n", ">\n", "\n</p>\n", "a\n</p>", "\n</", "p>\n<p", "1\n</p>\n", '" s>', '" j>1</', "p>\n"]
_CROSSING += ["<q>", "<q>a<q>", "<q>,<q>", ":<q>", "<q>}", "a:1,a:", "c:1,c", "q>]", "'a'", "='", "', ", "')", "{'a': "]
_CROSSING += ["True", "None", "False", "\\'", "\\x", "\\U0001f600", "a=1, a=", "'a', 'a'", "\"a\", 'a'", "<end>"]


@cache
def compiler():
    tokens = [*small_vocabulary().tokens, *(text.encode() for text in _CROSSING)]
    return Compiler(Vocabulary(tokens, [STOP], special={"§": SECTION}))


def call(schema, encoding, **options):
    options = SchemaOptions("spaced", encoding=encoding, **options)
    return Sequence((Capture("value", Schema.of(schema, options)), Text("<end>")))


def tokens_of(text):
    """Single bytes, with the special token for "§" and the letter for "¶"."""
    return [token for c in text for token in ([SECTION] if c == "§" else c.replace("¶", "§").encode())]


def pieces_of(grammar, tokens):
    reader = grammar.reader()
    return [piece for token in tokens for piece in reader.feed(token)]


def value_of(grammar, tokens):
    pieces = pieces_of(grammar, tokens)
    end = pieces.index(Closed("value"))
    assert "".join(piece.text for piece in pieces[end + 1 :]) == "<end>"
    return json.loads("".join(piece.text for piece in pieces[1:end]))


def read(schema, encoding, text):
    """The value that the text spells, or None if the grammar refuses it."""
    grammar, tokens = compiler().compile(call(schema, encoding)), [*tokens_of(text + "<end>"), STOP]
    matcher = grammar.matcher()
    for token in tokens:
        is_allowed = token in allowed(matcher, compiler().vocabulary)
        assert matcher.advance(token) == is_allowed
        if not is_allowed:
            return None
    return value_of(grammar, tokens)


def with_member(schema):
    return {"properties": {"a": schema}, "required": ["a"]}
