"""A small vocabulary whose tokens cross JSON's structure in many ways, and ways to drive matchers with it."""

import json
from functools import cache

import numpy as np

from strictcall.grammars import Compiler, Vocabulary

STOP, MARKER = 256, 257  # Special tokens. Those below are the single bytes.

_WHOLE = r"""
{"|"}|":|",|", "|": "|":"|":{"|":[|"},{"|"]}|}]|]]|[[|},|],|[]|{}|""|"a"|"b":|{"a":|"a":1}|"a","a"|"a","b"|"","",
|"":1,"":|"c":1,"c"|{"c":{"c":|":1}|1,1|1,2|0]|1}|10|12|1.0|.5|-1|e+1|00|true|null|fal|se,|true,true|null]| |  |: |, | "
| {| [|ab|abc|aaaa|Ab| a| A b|a-1|a.b|a!|a !|é|éa|語|語語|😀|\n|\"|\\|\u00|\u0061|\ud83d|\ude00|a"|b"|c":|<x|x>
|a<x>{
""".replace("\n", "").split("|")
_WHOLE += [" \n ", "\n}"]
_CLOSERS = (b"", b"}", b"]", b")", b"\n</p>\n", b"<q>", b"<end>")


@cache
def small_vocabulary():
    cut = ["語".encode()[:2], "語".encode()[1:], "é".encode()[1:] + b'"']
    return Vocabulary([*(bytes([byte]) for byte in range(256)), b"", b"", *(t.encode() for t in _WHOLE), *cut], [STOP])


@cache
def small_compiler():
    return Compiler(small_vocabulary())


def allowed(matcher, vocabulary=None):
    row = np.full((vocabulary or small_vocabulary()).words, -1, np.int32)
    matcher.fill_mask(row)
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist()


def accepts(grammar, text):
    """Whether the text is whole, read byte by byte. Each mask must agree with what `advance` then says."""
    matcher = grammar.matcher()
    for byte in text.encode():
        is_allowed = byte in allowed(matcher)
        assert matcher.advance(byte) == is_allowed
        if not is_allowed:
            return False
    assert matcher.is_complete() == (STOP in allowed(matcher))
    return matcher.is_complete()


def after(grammar, text):
    matcher = grammar.matcher()
    assert all(map(matcher.advance, text.encode()))
    return matcher


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def spelled(tokens, vocabulary=None):
    return b"".join((vocabulary or small_vocabulary()).tokens[token] for token in tokens)


@cache
def _weights(vocabulary):
    """Mostly structure and the characters that sample schemas speak of; and, later on, whatever closes a value."""
    tokens = vocabulary.tokens
    usual = np.array([1.0 if len(text) != 1 or text in b'{}[]",:abc012.-tfn' else 0.01 for text in tokens])
    usual[[text.isspace() for text in tokens]] = 0.05
    closing = np.array([300.0 if text in _CLOSERS else 30.0 if text in (b'"', b"'", b",") else 1.0 for text in tokens])
    return usual, usual * closing


def walk(matcher, rng, vocabulary=None, steps=300):
    """Yields each mask with the token taken from it. Ends after a stop token, at a dead end, or after `steps`."""
    vocabulary = vocabulary or small_vocabulary()
    for step in range(steps):
        mask = allowed(matcher, vocabulary)
        if not mask:
            yield mask, None
            return
        weights = _weights(vocabulary)[step > 15][mask].cumsum()
        token = mask[weights.searchsorted(rng.random() * weights[-1])]
        yield mask, token
        assert matcher.advance(token)
        if token in vocabulary.stop_tokens:
            return
