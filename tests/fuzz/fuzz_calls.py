"""Any history is written whole, and any turn that the grammar allows is parsed, however it is cut.

A case is [seed, a family or a real template, tools' schemas by name, past calls' arguments].
"""

import asyncio
import json
import random
import re
from collections import Counter
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import cases
import makers
from fuzz_schemas import changed_schema, new_schema, walked
from native import NATIVE, PLAIN
from scripted import scripted_model
from turns import fold
from wheels import trl_templates

from strictcall.grammars import check
from strictcall.grammars.validation import validator_for
from strictcall.models.conversation import Call, Conversation, Message, ResponseFormat, Sampling, Tool, ToolChoice
from strictcall.models.engine import Run, Score
from strictcall.models.errors import BadRequest, DeadEnd
from strictcall.models.families import FAMILIES, PastCall
from strictcall.models.settings import ModelSettings

WRITERS = [*FAMILIES, *(f"{name}.jinja" for name in NATIVE)]
NAMES = ["f", "f2", "f.g", "f-", "get all", 'f"', "f(", "f{", "f:1", "f<arg_key>", "f>", "f[ARGS]", "f\\", "é", "$ID"]
SPELLINGS = ["{}"] * 12 + [" {} ", "\ufeff{}", "{}}}", "{:.9}", "", "[NaN, {}]", '{{"a": 1e999}}', f"[1{'0' * 5000}]"]


def _cached_folder(name):
    (folder := Path(".pytest_cache/d", name)).mkdir(parents=True, exist_ok=True)
    return folder


_CONFIG = SimpleNamespace(cache=SimpleNamespace(mkdir=_cached_folder))  # The tests' downloads, with or without pytest.


@cache
def _templates():
    return trl_templates(_CONFIG) | makers.more_templates(_CONFIG)


@cache
def _model(writer, markers):
    family, template = (writer, PLAIN) if writer in FAMILIES else (None, _templates()[writer.removesuffix(".jinja")])
    tokenizer, settings = makers.tokenizer_folder(_CONFIG, markers), ModelSettings(family=family)
    return scripted_model(tokenizer=tokenizer, template=template, settings=settings, context_length=99_999)


def new_case(rng):
    tools = {name: _new_arguments_schema(rng) for name in rng.sample(NAMES, rng.randint(1, 3))}
    return [rng.randrange(10**6), rng.choice(WRITERS), tools, [{cases.word(rng): cases.anything(rng)}]]


def _new_arguments_schema(rng):
    members = {cases.word(rng): rng.choice(({}, {"type": "string"}, new_schema(rng))) for _ in range(rng.randrange(3))}
    return {"properties": members, "required": list(members)[:1], "$defs": {"d": {}}}


def changed(case, rng):
    _, writer, tools, arguments = case
    name = rng.choice(list(tools))
    match rng.randrange(4):
        case 0:
            writer = rng.choice(WRITERS)
        case 1:
            tools[name] = changed_schema(tools[name], rng)
        case 2:
            arguments.append(cases.anything(rng))
            cases.edit(arguments, rng)
    return [rng.randrange(10**6), writer, tools, arguments[-4:]]


def run(case):
    """How many calls were finished."""
    seed, writer, schemas, arguments = case
    rng = random.Random(seed)
    model = _model(writer, rng.choice(("tiny-text", "tiny-added", "tiny-special")))
    tools = tuple(Tool(name, schema=schema, strict=rng.random() < 0.3) for name, schema in schemas.items())
    _check_history(model, arguments, rng)
    allowed = rng.choice((None, None, (tools[0].name,)))
    conversation = Conversation(
        (Message("user", "Go."),),
        tools,
        ToolChoice(rng.choice(("auto", "auto", "required", "required", "none")), allowed, rng.random() < 0.7),
        ResponseFormat(tools[-1].schema) if rng.random() < 0.2 else None,
        thinking=rng.random() < 0.4,
        thinking_budget=rng.choice((None, None, 0, 1, 5)),
    )
    try:
        return _check_turn(model, conversation, rng)
    except BadRequest:
        return 0


def _check_history(model, arguments, rng):
    """Nothing is lost, results keep their calls' places, and users' text spells no control token."""
    ids = model._prompter.controls.ids
    marker = rng.choice(sorted(ids))
    seed, thinking = rng.random(), rng.random() < 0.5
    messages, harmless = (_history(arguments, text, random.Random(seed)) for text in (marker, "(plain)"))
    tokens, plain = (
        model._prompter.write(Conversation(each, thinking=thinking), 10**6).tokens for each in (messages, harmless)
    )
    controls = set(ids.values())
    assert Counter(filter(controls.__contains__, tokens)) == Counter(filter(controls.__contains__, plain)), messages
    text = model.engine.tokenizer.decode(tokens)
    wanted = [message.content for message in messages] + [call.name for message in messages for call in message.calls]
    assert [word for word in re.findall(r"W\d+W", " ".join(wanted)) if word not in text] == [], messages


def _history(arguments, marker, rng):
    numbers = iter(range(100))

    def text():
        return f"{cases.word(rng)}{marker} W{next(numbers)}W"

    def call(value):
        depth = rng.choice((0, 0, 0, rng.randrange(600), 1100))
        written = f'{{"a": {"[" * depth}{json.dumps(value)}{"]" * depth}, "z{marker.replace(chr(34), "")}": 1}}'
        return Call(text(), rng.choice(SPELLINGS).format(rng.choice((written, json.dumps(value)))), rng.choice("abc"))

    messages = [Message("user", text())]
    for role in rng.choices(("system", "user", "assistant", "assistant", "tool", "tool"), k=rng.randint(1, 6)):
        if role == "assistant":
            content, reasoning = (rng.choice(("", text())) for _ in "ab")
            messages.append(Message(role, content, reasoning, tuple(map(call, arguments[: rng.randrange(4)]))))
        else:
            messages.append(Message(role, text(), call_id=rng.choice("abc") * (role == "tool")))
    return tuple(messages)


def _check_turn(model, conversation, rng):
    model.engine.generate = _walker(model, conversation, rng, in_markup := [])
    options = {"stop": tuple(rng.sample(["a", "<", "é", "\n\n"], rng.choice((0, 0, 0, 2)))), "top_logprobs": 0}

    def reply_within(limit):
        turn = model.prepare(conversation, Sampling(max_tokens=limit, **options))
        try:
            return asyncio.run(fold(turn.stream()))
        except DeadEnd:
            assert check(turn.job.grammar), "a dead end with no guard"
            return None

    if (whole := reply_within(300)) is None:
        return 0
    choice, schemas = conversation.tool_choice, {tool.name: tool for tool in conversation.tools}
    for name, text in whole.calls:
        assert choice.allows(schemas[name]) and validator_for(schemas[name].schema).is_valid(json.loads(text)), whole
    assert choice.parallel or len(whole.calls) <= 1, whole
    if whole.reason == "stop":
        assert choice.mode != "required", whole
        if reply := conversation.response_format:
            assert validator_for(reply.schema).is_valid(json.loads(whole.content)), whole

    length = whole.finish.usage.completion_tokens
    in_markup = [limit for limit in in_markup if limit < length] or [0]
    for limit in {length - 1, rng.randrange(length), *rng.choices(in_markup, k=3), *in_markup[-2:]} - {0}:
        cut = reply_within(limit)
        assert cut.calls == whole.calls[: len(cut.calls)], (limit, cut, whole)
        assert cut.reason == "length" or cut.finish.stop_text or cut == whole, (limit, cut, whole)
    return len(whole.calls)


def _walker(model, conversation, rng, in_markup):
    """An engine that mixes random tokens with the family's own markup, which chance would not spell.

    It adds to `in_markup` a place near the start of each piece, where a cut leaves the most in doubt.
    """
    row, thinking = model.family, model._prompter.thinking
    calls = [PastCall(tool.name, {}) for tool in conversation.tools]
    markup = [*row.open, *row.call, *row.close, row.separator, *row.markers, *row.stop, row.before_answer, " ", "\n"]
    markup += [row.write(calls), row.write(calls[-1:], "a"), row.write([]), row.before_preamble, row.after_preamble]
    markup += [thinking.open, thinking.write("a"), thinking.close + thinking.gap] * 2 if thinking else []
    markup += [row.pairs.after_value] if row.pairs else [row.bare.quote] if row.bare else []
    markup += [call.partition("$")[0] for call in row.call]
    vocabulary = model.engine.vocabulary

    @cache
    def tokens_under(grammar):
        matcher, tokens = model.compiler.compile(grammar).matcher(), []
        while len(tokens) < 300 and {None, *vocabulary.stop_tokens}.isdisjoint(tokens[-1:]):
            if rng.random() < 0.5:
                piece = list(takewhile(matcher.advance, model._prompter.controls.encode(rng.choice(markup))))
                in_markup.extend([len(tokens) + rng.randint(1, min(len(piece), 8))] if piece else [])
                tokens += piece
            else:
                tokens += walked(matcher, rng, vocabulary, rng.choice((1, 3, 10, 40)))
        return tokens

    async def generate(job):
        for token in tokens_under(job.grammar)[: job.sampling.max_tokens]:
            if token is None:
                raise DeadEnd
            yield Run((token,), (Score(-1.0, ()),))

    return generate
