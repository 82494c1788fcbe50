"""Every family's turns under its grammar and the one parser, with scripts and random walks in place of weights."""

import asyncio
import json
import random
from pathlib import Path

import jsonschema_rs
import pytest
import schema_samples
from matching import walk
from native import HARBOUR_TOOLS, LOG, PLAIN, TIDE, forced, values
from turns import Reply, answer, asking, closed, fold, random_split

from strictcall.models.conversation import ResponseFormat, Sampling, Tool, ToolChoice
from strictcall.models.errors import BadSchema, GenerationError
from strictcall.models.events import CallArguments
from strictcall.models.families import FAMILIES, PastCall

SAMPLES = Path(__file__).parents[3] / "shared/data/format-samples.jsonl"
MARKERS = ["tiny-text", "tiny-added", "tiny-special"]
ASKING = asking("Go.", *HARBOUR_TOOLS)
REQUIRED = asking("Go.", *HARBOUR_TOOLS, tool_choice=ToolChoice("required"))

every_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture(params=["tiny-text", "tiny-special"])
def tokenizer(request, folder_of):
    return folder_of(request.param)


def written(family, *calls, content=""):
    row = FAMILIES[family]
    return row.write([PastCall(*call, n) for n, call in enumerate(calls[:1] if row.single else calls)], content)


def is_refused(model, conversation):
    try:
        answer(model, conversation)
    except GenerationError as error:
        assert "the grammar does not allow" in str(error)
        return True
    return False


def test_the_table_has_29_rows():
    assert len(FAMILIES) == 29


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs ../shared")
@pytest.mark.parametrize("kind", MARKERS)
@every_family
def test_each_sample_parses_to_its_calls_however_it_is_split(folder_of, family, kind):
    samples = [s for s in map(json.loads, SAMPLES.read_text("utf-8").splitlines()) if s["family"] == family]
    assert len(samples) == 4
    conversation, rng = asking("Go.", *HARBOUR_TOOLS, thinking=True), random.Random(family)
    for sample in samples:
        template = PLAIN + "{{ " + json.dumps(sample["prefill"]) + " }}"
        model = forced(family, sample["text"], tokenizer=folder_of(kind), template=template)
        reply = answer(model, conversation)
        assert (reply.reasoning, reply.content) == (sample["reasoning"] or "", sample["content"] or "")
        assert values(reply) == [(call["name"], call["arguments"]) for call in sample["calls"]]
        for _ in range(2):
            model.engine.scripts = [random_split(sample["text"], model, rng)]
            assert answer(model, conversation) == reply


@every_family
def test_fault_5_what_a_row_writes_is_read_back_unchanged(tokenizer, family):
    reply = answer(forced(family, written(family, LOG, TIDE), tokenizer=tokenizer), REQUIRED)
    assert values(reply) == [LOG, TIDE][: 1 if FAMILIES[family].single else 2]
    assert (reply.content, reply.reason) == ("", "tool_calls")


@every_family
def test_fault_5_a_listed_value_may_hold_the_closing_markers(tokenizer, family):
    row = FAMILIES[family]
    text = "a" + written(family, TIDE) + (row.pairs.after_value if row.pairs else "") + "b"
    tool, call = Tool("f", schema=closed(v={"const": text})), ("f", {"v": text})
    model = forced(family, tokenizer=tokenizer)
    controls = model._prompter.controls
    model.engine.scripts = [controls.encode(written(family, controls.quote(call)))]  # In a value, a marker is text.
    assert values(answer(model, asking("Go.", tool))) == [call]


@every_family
def test_fault_8_the_grammar_enforces_each_choice(tokenizer, family):
    row = FAMILIES[family]
    talk, one, ferry = row.before_answer + "Hello.", written(family, TIDE), written(family, ("ferry", {}))

    def possible(**choice):
        conversation = asking("Go.", *HARBOUR_TOOLS, tool_choice=ToolChoice(**choice))
        scripts = {"talk": talk, "one": one, "ferry": ferry} | (
            {} if row.single else {"two": written(family, TIDE, TIDE)}
        )
        return {
            name for name, s in scripts.items() if not is_refused(forced(family, s, tokenizer=tokenizer), conversation)
        }

    assert possible() - {"two"} == {"talk", "one"}
    assert possible(mode="none") == {"talk"}
    assert possible(mode="required", parallel=False) == {"one"}
    assert answer(forced(family, talk, tokenizer=tokenizer), ASKING) == Reply(content="Hello.", reason="stop")


@every_family
def test_fault_12_a_reply_is_a_call_or_fits_the_format(tokenizer, family):
    conversation = asking("Go.", *HARBOUR_TOOLS, response_format=ResponseFormat())
    ruling, before = '{"name": "get_tide", "safe": true}', FAMILIES[family].before_answer
    assert answer(forced(family, before + ruling, tokenizer=tokenizer), conversation).content == ruling
    assert values(answer(forced(family, written(family, TIDE), tokenizer=tokenizer), conversation)) == [TIDE]
    assert is_refused(forced(family, before + "Hello.", tokenizer=tokenizer), conversation)


@every_family
def test_fault_4_a_call_that_is_cut_anywhere_is_never_ended_early(folder_of, family):
    script = written(family, TIDE)
    model = forced(family, script, tokenizer=folder_of("tiny-special"))
    tokens = model.engine.tokenizer.encode(script, add_special_tokens=False)
    for limit in range(1, len(tokens) + 1):
        reply = answer(model, ASKING, max_tokens=limit)
        assert reply.reason == "length"
        assert values(reply) in ([], [TIDE])
        assert not reply.calls or "42" in model.engine.tokenizer.decode(tokens[: limit - 1])


@every_family
def test_arguments_stream_as_they_are_written(tokenizer, family):
    model = forced(family, written(family, ("save_log", {"text": "abcdefghijkl"})), tokenizer=tokenizer)

    async def tokens_sent_at_each_delta():
        stream = model.prepare(ASKING, Sampling()).stream()
        return {model.engine.tokens_sent async for event in stream if isinstance(event, CallArguments)}

    assert len(asyncio.run(tokens_sent_at_each_delta())) >= 12


@pytest.mark.parametrize("kind", MARKERS)
@every_family
def test_random_walks_parse_into_valid_calls(folder_of, family, kind):
    rng, finished = random.Random(family + kind), 0
    model = forced(family, tokenizer=folder_of(kind), context_length=99999)
    vocabulary = model.engine.vocabulary
    while finished < 6:
        schemas = [
            closed(a=schema_samples.schema(rng), b=schema_samples.schema(rng)) | {"required": ["a"]} for _ in "ab"
        ]
        tools = [
            Tool(name, schema=_rooted(schema)) for name, schema in zip(("get", "get-all.v2"), schemas, strict=True)
        ]
        conversation = asking("Go.", *tools, tool_choice=ToolChoice("required", parallel=rng.random() < 0.5))
        try:
            turn = model.prepare(conversation, Sampling(max_tokens=400))
        except BadSchema:
            continue
        steps = walk(model.compiler.compile(turn.job.grammar).matcher(), rng, vocabulary, 400)
        tokens = [token for _, token in steps if token is not None]
        model.engine.scripts = [tokens]
        sampling = Sampling(max_tokens=len(tokens))
        reply = asyncio.run(fold(model.prepare(conversation, sampling).stream()))
        assert reply.calls or tokens[-1] not in vocabulary.stop_tokens
        for name, arguments in values(reply):
            schema = next(tool.schema for tool in tools if tool.name == name)
            assert jsonschema_rs.is_valid(schema, arguments, validate_formats=True)
        finished += bool(reply.calls)


def _rooted(schema):
    """Sample schemas refer to their own root, which is now a property."""
    for key, member in schema["properties"].items():
        schema["properties"][key] = json.loads(json.dumps(member).replace('"$ref": "#', f'"$ref": "#/properties/{key}'))
    return schema


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("llama3-json", '{"name": "get_tide", "age": 3}'),
        ("llama3-json", 'Write {"name": "get_tide", "parameters": {"harbour": "a"}} for that.'),
        ("llama-pythonic", "[get_tide] is a tool, and so is [list_harbours()]."),
        ("xlam2", '[{"name": "get_tide"}]'),
        ("xlam1", '{"thoughts": []}'),
        ("nexusraven-v2", "Calls are not needed. Call: list_harbours()"),
    ],
)
def test_what_only_begins_like_a_call_or_comes_later_is_content(tokenizer, family, text):
    assert answer(forced(family, text, tokenizer=tokenizer), ASKING) == Reply(content=text, reason="stop")


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("llama3-json", '\n{"type": "function", "name": "list_harbours", "parameters": {}}'),
        ("llama-pythonic", "<|python_start|>[list_harbours()]<|python_end|>"),
        ("phi4-mini", 'functools[{"name": "list_harbours", "arguments": {}}]'),
        ("nexusraven-v2", " \nCall: list_harbours();"),
        ("gpt-oss", "<|channel|>commentary to=functions.list_harbours json<|message|>{ }"),
        ("deepseek-v4", FAMILIES["deepseek-v4"].write([PastCall("list_harbours", {})]).lstrip()),
    ],
)
def test_known_variants_are_calls(tokenizer, family, text):
    reply = answer(forced(family, text, tokenizer=tokenizer), ASKING)
    assert (reply.content, values(reply)) == ("", [("list_harbours", {})])


def test_a_call_cannot_be_an_argument(tokenizer):
    assert is_refused(forced("nexusraven-v2", "Call: get_tide(harbour=list_harbours())", tokenizer=tokenizer), ASKING)


def test_a_thought_with_no_calls_is_the_answer(tokenizer):
    model = forced("xlam1", '{"thought": "No \\"tide\\" there.", "tool_calls": []}', tokenizer=tokenizer)
    assert answer(model, ASKING) == Reply(content='No "tide" there.', reason="stop")
    assert answer(model, ASKING, max_tokens=16).content.startswith("No")
    assert is_refused(model, REQUIRED)


@pytest.mark.parametrize("family", ["gorilla-v2", "hermes", "gemma4"])
def test_a_turn_that_is_cut_in_the_marker_of_a_second_call_ends_as_length(folder_of, family):
    model = forced(family, written(family, TIDE, TIDE), tokenizer=folder_of("tiny-text"))
    length = len(model.engine.tokenizer.encode(written(family, TIDE))) + 4
    reply = answer(model, ASKING, max_tokens=length)
    assert (values(reply), reply.reason) == ([TIDE], "length")


def test_the_token_that_opens_a_call_holds_nothing_of_the_name_slot(folder_of):
    model = forced("llama-pythonic", tokenizer=folder_of("llama3"))
    turn = model.prepare(asking("Go.", *HARBOUR_TOOLS, response_format=ResponseFormat()), Sampling())
    assert model.engine.tokenizer.decode([turn.job.voluntary_token]) == "["
