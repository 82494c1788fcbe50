"""A schema is refused by name, or else every walk under its masks ends in a valid value. A case is [seed, schema]."""

import copy
import json
import random
import re
from functools import cache

import cases
import schema_samples
from encoded import ENCODINGS, compiler, tokens_of, value_of
from language_samples import SHARED, parts_of, shared_cases
from matching import STOP, walk

from strictcall.grammars import Capture, Schema, SchemaError, SchemaOptions, Sequence, Text, check, write_object
from strictcall.grammars.jsontext import is_deeper, pointers_in
from strictcall.grammars.languages.formats import FORMATS
from strictcall.grammars.validation import validator_for

DRAFTS = [f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7)]
DRAFTS += [f"https://json-schema.org/draft/{year}/schema" for year in ("2019-09", "2020-12")]
ADDRESSES = ["#", "#a", "#b", "a", "a#", "a#a", "b/", "../a", "urn:a", "http://a.test/b", "#/$defs/d", "//[", DRAFTS[2]]
PATTERNS = [*schema_samples.PATTERNS, "^a{17,}$", "^[^a]*$", "^$", r"\n", "^<q", "^.{0,20}$", r"^\p{Lu}", "^(null|42)$"]
BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]
COUNTS = [end + noun for end in ("min", "max") for noun in ("Length", "Items", "Properties", "Contains")]
APPLICATORS = ["not", "if", "then", "else", "items", "contains", "additionalItems", "additionalProperties"]
APPLICATORS += ["propertyNames", "unevaluatedItems", "unevaluatedProperties"]
LISTS = ["allOf", "anyOf", "oneOf", "prefixItems", "items"]
MAPS = ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"]

# Where docs/schemas.md says that some valid values are never written.
_LEFT_OUT = re.compile(r'"format"|"content|"x-lark"|draft-04|\\ud[89a-f]|\\u00a7|\de[+-]\d|\d{16}|-0\.0')


def new_case(rng):
    is_real = SHARED.exists() and rng.random() < 0.4
    return [rng.randrange(1000), json.loads(rng.choice(_real_schemas())) if is_real else new_schema(rng)]


@cache
def _real_schemas():
    names = ("spec-suite.jsonl.xz", "field-schemas.jsonl", "maskbench.jsonl.xz")
    texts = (json.dumps(case["schema"]) for name in names for case in shared_cases(name, ""))
    return [text for text in texts if len(text) < 500]


def changed(case, rng):
    seed, schema = case
    return [seed if rng.random() < 0.8 else rng.randrange(1000), changed_schema(schema, rng)]


def new_schema(rng):
    schema = schema_samples.schema(rng)
    for _ in range(rng.randrange(4)):
        schema = changed_schema(schema, rng)
    return schema


def changed_schema(schema, rng):
    if not isinstance(schema, dict) or rng.random() < 0.05:
        return _holding(schema, rng)
    if rng.random() < 0.03:
        return _multiplied(schema, rng)
    if rng.random() < 0.4:
        cases.edit(schema, rng)
    else:
        rng.choice([part for part in parts_of(schema) if isinstance(part, dict)]).update(_keywords(schema, rng))
    return schema


def _holding(schema, rng):
    name = cases.word(rng)
    member = {"type": "object", "properties": {name: schema}, "required": [name]}
    return rng.choice((member, {rng.choice(APPLICATORS): schema}, {rng.choice(LISTS): [schema, _leaf(rng)]}))


def _multiplied(schema, rng):
    """Deep or wide, where the stack and the work limits end."""
    times, keyword = rng.choice((5, 20, 70, 120, 240)), rng.choice(LISTS)
    if rng.random() < 0.4:
        return schema | {keyword: [_holding(_leaf(rng), rng) for _ in range(times // 2)]}
    layer = _holding(_leaf(rng), rng) | _keywords(schema, rng) if rng.random() < 0.5 else copy.deepcopy(schema)
    rng.choice([part for part in parts_of(layer) if isinstance(part, dict)]).update(_holding("INSIDE", rng))
    before, _, after = json.dumps(layer).partition('"INSIDE"')
    times = min(times, 8000 // len(before + after))
    text = before * times + json.dumps(schema) + after * times
    return json.loads(text) if text.count("{") + text.count("[") < 800 and after else schema


def _leaf(rng):
    """Mostly what the samples leave out: the far ends of numbers, awkward text and every format."""
    counted = {rng.choice(COUNTS): rng.choice(cases.NUMBERS[:16])}
    bounded = {bound: rng.choice(cases.NUMBERS) for bound in rng.sample(BOUNDS, rng.randint(1, 2))}
    return rng.choice(
        (
            {"type": rng.choice(schema_samples.TYPES), "nullable": rng.random() < 0.3},
            {"type": rng.sample(schema_samples.TYPES, 3)} | counted,
            {"type": rng.choice(("integer", "number"))} | bounded,
            {"type": "string", "format": rng.choice(list(FORMATS))},
            {"type": "string", "pattern": rng.choice(PATTERNS)},
            {"enum": [cases.anything(rng, 1) for _ in range(3)]},
            {"const": cases.anything(rng)},
            {"required": [cases.word(rng)], "uniqueItems": True},
            rng.choice((counted, bounded, {"exclusiveMinimum": True}, {"discriminator": {}})),
            rng.choice(({"contentEncoding": "base64"}, {"contentMediaType": "application/json"})),
        )
    )


def _keywords(root, rng):
    match rng.randrange(8):
        case 0:
            pointer = "#" + rng.choice(list(pointers_in(root).values()))
            keyword = rng.choice(("$ref", "$ref", "$ref", "$dynamicRef", "$recursiveRef"))
            return {keyword: rng.choice((pointer, pointer, rng.choice(ADDRESSES)))}
        case 1:
            names = {"$schema": rng.choice(DRAFTS), "$recursiveAnchor": True, "$dynamicAnchor": "a", "$anchor": "b"}
            return dict(rng.sample([*(names | dict.fromkeys(("$id", "id"), rng.choice(ADDRESSES))).items()], 2))
        case 2:
            return _holding(schema_samples.schema(rng), rng)
        case 3:
            return _holding(_leaf(rng), rng)
        case 4:
            return {rng.choice(MAPS): {rng.choice((cases.word(rng), rng.choice(PATTERNS))): _leaf(rng)}}
    return _leaf(rng)


def run(case):
    """How many values were finished."""
    seed, schema = case
    rng = random.Random(seed)
    spacing, flags = rng.choice(("flexible", "spaced", "compact")), [rng.random() < 0.4 for _ in range(5)]
    narrowed = SchemaOptions(spacing, *flags, rng.choice([None, *ENCODINGS.values()]))
    rules = tuple(new_schema(rng) for _ in range(rng.choice((0, 0, 0, 0, 1, 2))))
    return len(finished_values(schema, narrowed if rng.random() < 0.7 else SchemaOptions(), rng, rules))


def finished_values(schema, options, rng, rules=()):
    try:
        description = Sequence((Capture("value", Schema.of(schema, options, rules=rules)), Text("<end>")))
        grammar, validators = compiler().compile(description), list(map(validator_for, (schema, *rules)))
    except SchemaError:
        return []

    def is_valid(value):
        return all(validator.is_valid(value) for validator in validators)

    walks = [walked(grammar.matcher(), rng, compiler().vocabulary) for _ in range(3)]
    assert all(tokens[-1] is not None for tokens in walks) or check(description), ("a dead end with no guard", walks)
    values = [value_of(grammar, tokens) for tokens in walks if tokens[-1] == STOP]
    for value in values:
        assert is_valid(value), (options, rules, value)

    # Chance seldom walks along a bound, so values near the schema's own and near the finished ones are tried too.
    for value in rng.choices([*values * 8, *parts_of(None if is_deeper(schema, 50) else schema)], k=8):
        cases.edit(near := [copy.deepcopy(value)], rng)
        value = {"a": near} if not near or (options.encoding and not isinstance(near[0], dict)) else near[0]
        text = write_object(value, options.encoding).encode(errors="backslashreplace").decode()
        if all(map(grammar.matcher().advance, tokens := [*tokens_of(text + "<end>"), STOP])):
            assert is_valid(value_of(grammar, tokens)), (options, rules, text)
        elif options == SchemaOptions() and not _LEFT_OUT.search(json.dumps([schema, rules, value])):
            assert not is_valid(value), ("a valid value cannot be written", rules, text)
    return values


def walked(matcher, rng, vocabulary, steps=80):
    """The tokens of a walk. On the way, what the mask leaves out must be refused, and what is forced be allowed."""
    tokens = []
    for mask, token in walk(matcher, rng, vocabulary, steps):
        other = rng.randrange(vocabulary.width)
        assert other in mask or not matcher.advance(other), (tokens, other)
        if rng.random() < 0.1:
            forced = matcher.forced_tokens()
            assert all(map(matcher.advance, forced)), (tokens, forced)
            matcher.rollback(len(forced))
        tokens.append(token)
    return tokens
