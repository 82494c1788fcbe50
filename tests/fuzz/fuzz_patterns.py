"""A pattern is refused by name, or else it means what it does to an ECMA-262 engine. A case is [seed, kind, text].

Lark grammars come along as a second kind of text. For them, the final check is the only judge.
"""

import random
import re
import unicodedata
from contextlib import suppress

import cases
import language_samples
import regress
from encoded import ENCODINGS, with_member
from fuzz_schemas import finished_values

from strictcall.grammars import SchemaOptions
from strictcall.grammars.errors import Unenforceable
from strictcall.grammars.languages.patterns import pattern_strings, portable_pattern
from strictcall.grammars.languages.syntax import Anchor, Choice, Look, Repeat, Series, parse
from strictcall.grammars.validation import validator_for

ATOMS = [
    *"aab-.K1_ <>/'\"éſßİ語😀\n",
    "[ab]",
    "[^a]",
    "[a-z]",
    r"[\w-]",
    r"[^\W\d]",
    "[^]",
    "[]",
    "[😀-🙏]",
    "<q>",
    "</p>",
]
ATOMS += [rf"\{letter}" for letter in "dDwWsSn0t.\\"] + [r"\cJ", r"\x41", r"\u212a", r"\u{1F600}", r"\ud83d\ude00"]
ATOMS += [r"\p{Lu}", r"\P{Ll}", r"\p{Script=Greek}", r"\p{ASCII}", r"[^\p{N}a]", r"\ud83d", r"[\0-\uffff]", r"[\b]"]
GROUPS = ["(", "(?:", "(?:", "(?<n>", "(?i:", "(?m:", "(?s:", "(?-i:"]
LOOKS = ["(?=", "(?!", "(?<=", "(?<!"]
COUNTS = ["*", "+", "?", "*?", "{0}", "{2}", "{0,3}", "{2,}", "{17}", "{0,18}", "{17,}", "{1,300}"]
LARK = ['start: item ("\\n" item)?\nitem: "[" item "]" | /[ab]{1,3}/', 'start: A+ "é"\nA: /a*b/ | "a".."c"']
LARK_PIECES = [*'()|?*+[]/"\n~&', ' "a"', ' ""', ' "<q>"', ' "\\n</p>"', " /.*/", " /[^a]/", '"a"i', "{2,3}", " start"]
LARK_PIECES += [" item", " A", '\n%ignore " "', "\n%import common.INT", " INT", ' %json {"type":"array"}', "[lazy]"]
LARK_PIECES += ['[suffix="a"]', "[capture]", ' %regex {"substring_chars":"ab"}', " @a", " <a>", "\n%llguidance {}"]
PIECES = {"pattern": [*ATOMS, *GROUPS, *LOOKS, *COUNTS, *"\\[]^$(){}|,-", "(?i)", r"\b", r"\1"], "x-lark": LARK_PIECES}


def new_case(rng):
    if rng.random() < 0.1:
        return [rng.randrange(1000), "x-lark", rng.choice(LARK)]
    return [rng.randrange(1000), "pattern", rng.choice(("{}", "^{}", "^{}$", "^(?:{})$")).format(_pattern(rng, 2))]


def changed(case, rng):
    _, kind, text = case
    return [rng.randrange(1000), kind, cases.spliced(text, PIECES[kind] + [_pattern(rng, 1)] * 20, rng)]


def _pattern(rng, depth):
    def item():
        if rng.random() < 0.15:
            return rng.choice(("^", "$", r"\b", r"\B", "|", "|"))
        if depth and rng.random() < 0.15:
            return f"{rng.choice(LOOKS)}{_pattern(rng, depth - 1)})"
        atom = f"{rng.choice(GROUPS)}{_pattern(rng, depth - 1)})" if depth and rng.random() < 0.3 else rng.choice(ATOMS)
        return atom + rng.choice(COUNTS) * (rng.random() < 0.4)

    return "".join(item() for _ in range(rng.randint(1, 3)))


def run(case):
    """How many strings were judged."""
    seed, kind, text = case
    rng, strings = random.Random(seed), {"type": "string", kind: text}
    closed = {"additionalProperties": False}
    schemas = [with_member(strings) | closed, with_member({"type": "string", "not": strings}) | closed]
    schemas += [{"propertyNames": strings}, {"patternProperties": {text: {"const": 1}}, "minProperties": 1} | closed]
    options = SchemaOptions(object_only=True, encoding=rng.choice([None, *ENCODINGS.values()]))
    values = finished_values(rng.choices(schemas, (5, 1, 1, 1))[0], options, rng)
    written = [part for value in values for part in (*value, *value.values()) if isinstance(part, str)]
    return len(written) if kind == "x-lark" else _compare(text, written, rng)


def _compare(pattern, texts, rng):
    try:
        strings = pattern_strings(pattern)
    except Unenforceable:
        return 0
    for language in (strings.language, ~strings.language):
        if not language.is_empty and len(language.moves) < 2000:
            texts += [language_samples.walk(language, rng, length) for length in (0, 2, 5, 18)]
    texts += [language_samples.mutated(text, rng) for text in texts]
    is_valid, engine, longest = validator_for({"pattern": pattern}).is_valid, _engine(pattern), _longest(pattern)
    for text in texts:
        assert strings.matches(text) == is_valid(text), ("the final check disagrees", text)
        if len(text) <= longest and "Cn" not in map(unicodedata.category, text):  # Versions of Unicode differ there.
            assert strings.matches(text) == (engine.find(text) is not None), ("regress disagrees", text)
    return len(texts)


def _engine(pattern):
    """It reads the pattern itself, but for our leniencies, and for half a surrogate pair, which it gets wrong."""
    if not re.search(r"\\ud[89a-f]", pattern.replace(r"\ud83d\ude00", ""), re.IGNORECASE):
        with suppress(regress.RegressError):
            return regress.Regex(pattern, "u")
    return regress.Regex(portable_pattern(pattern), "u")


def _longest(pattern):
    """The longest text for regress. It backtracks, and in nested loops that can match nothing it runs out of memory."""
    loops = list(_loops(parse(pattern)))
    if any(_may_be_empty(loop.body) for loop in loops):
        return -1
    return 40 if len(loops) < 4 and all(isinstance(loop.body, tuple) for loop in loops) else 8


def _loops(node):
    match node:
        case Series(parts) | Choice(parts):
            yield from (loop for part in parts for loop in _loops(part))
        case Repeat(body) | Look(body):
            yield from [node] * isinstance(node, Repeat)
            yield from _loops(body)


def _may_be_empty(node):
    match node:
        case Series(items):
            return all(map(_may_be_empty, items))
        case Choice(options):
            return any(map(_may_be_empty, options))
        case Repeat(body, least):
            return not least or _may_be_empty(body)
    return isinstance(node, Anchor | Look)
