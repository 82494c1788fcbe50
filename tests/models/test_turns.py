"""Whole turns under the real grammar and parser, with scripts in place of weights."""

import asyncio
import json
import random
from dataclasses import replace

import pytest
from scripted import GRANITE, SMOLLM2, SMOLLM3, scripted_model
from tokenizing import load_tokenizer
from turns import LAMP, NOTE, PING, Reply, answer, asking, call, closed, fold, random_split

from strictcall.models import turn_grammar
from strictcall.models.conversation import Conversation, ResponseFormat, Sampling, Tool, ToolChoice
from strictcall.models.errors import BadRequest, BadSchema, GenerationError, PromptTooLong
from strictcall.models.events import CallArguments
from strictcall.models.settings import ModelSettings

HALL = ("set_lamp", '{"room": "hall", "on": true}')
PINGED = ("ping", "{}")
VERDICT = ResponseFormat(closed(why={"type": "string"}, safe={"type": "boolean"}))
RULING = '{"why": "calm. END", "safe": true}'
REQUIRED = ToolChoice("required")


def play(script, conversation, tokenizer=GRANITE, template=None, settings=None, **sampling):
    model = scripted_model(script, tokenizer=tokenizer, template=template, settings=settings)
    return answer(model, conversation, **sampling)


def can_write(script, conversation, **options):
    try:
        play(script, conversation, **options)
    except GenerationError as error:
        assert "the grammar does not allow" in str(error)
        return False
    return True


def can_pass(schema, arguments, **tool):
    return can_write(call("f", arguments), asking("Go.", Tool("f", schema=schema, **tool)))


OUTPUTS = {
    "text": "Good morning.",
    "lamp": call(*HALL),
    "ping": call(*PINGED),
    "both": call(*HALL) + "\n" + call(*PINGED),
    "preamble": "On it.\n" + call(*HALL),
    "json": RULING,
    "nothing": "",
    "undeclared": call("book_ferry", "{}"),
    "closer": "Done.</tool_call>",
}


@pytest.mark.parametrize(
    ("choice", "reply_format", "possible"),
    [
        (ToolChoice(), None, "text lamp ping both preamble json nothing"),
        (ToolChoice(parallel=False), None, "text lamp ping preamble json nothing"),
        (ToolChoice(allowed=("ping",)), None, "text ping json nothing"),
        (ToolChoice("none"), None, "text json nothing"),
        (REQUIRED, None, "lamp ping both"),
        (ToolChoice("required", parallel=False), None, "lamp ping"),
        (ToolChoice("required", ("set_lamp",), parallel=False), None, "lamp"),
        (ToolChoice(), VERDICT, "lamp ping both json"),
        (REQUIRED, VERDICT, "lamp ping both"),
        (ToolChoice("none"), VERDICT, "json"),
    ],
)
def test_faults_8_and_12_the_grammar_enforces_each_choice(choice, reply_format, possible):
    conversation = asking("Go.", LAMP, PING, tool_choice=choice, response_format=reply_format)
    assert [name for name, script in OUTPUTS.items() if can_write(script, conversation)] == possible.split()


def test_one_model_keeps_the_grammars_of_different_requests_apart():
    model = scripted_model(tokenizer=SMOLLM3)
    choices = [ToolChoice(), REQUIRED, ToolChoice(parallel=False), ToolChoice("none")]
    requests = [asking("Go.", LAMP, tool_choice=choice) for choice in choices]
    requests += [
        asking(),
        asking(thinking=True),
        asking(response_format=VERDICT),
        asking("Go.", replace(LAMP, strict=True)),
    ]
    grammars = [model.prepare(request, Sampling()).job.grammar for request in requests * 2]
    assert len(set(grammars)) == len(requests)
    assert all(first is again for first, again in zip(grammars, grammars[len(requests) :], strict=False))


def test_a_marker_cannot_be_spelled_out_in_content_while_there_are_tools():
    spelled = ["See <", "tool", "_call", "> here"]
    assert not can_write(spelled, asking("Go.", LAMP))
    assert not can_write(spelled, asking("Go.", LAMP, tool_choice=ToolChoice("none")))
    assert play(spelled, asking("Go.")).content == "See <tool_call> here"


def test_fault_8_talk_after_a_call_ends_the_turn():
    model = scripted_model(call(*HALL) + "\n\nGood morning to you, and many more words.")
    assert answer(model, asking("Go.", LAMP, tool_choice=REQUIRED)) == Reply(calls=[HALL], reason="tool_calls")
    assert model.engine.running == 0


def test_fault_13_whitespace_after_a_call_ends_the_turn():
    reply = play([call(*HALL), *["\n"] * 500], asking("Go.", LAMP), max_tokens=400)
    assert reply == Reply(calls=[HALL], reason="tool_calls")


def test_fault_8_calls_do_not_run_to_the_token_limit():
    again = play("\n".join([call(*HALL)] * 20), asking("Go.", LAMP, tool_choice=REQUIRED))
    assert again == Reply(calls=[HALL] * 3, reason="tool_calls")
    notes = "\n".join(call("save_note", f'{{"text": "{n}"}}') for n in range(20))
    assert len(play(notes, asking("Go.", NOTE)).calls) == 20
    assert len(play(notes, asking("Go.", NOTE), settings=ModelSettings(max_calls=5)).calls) == 5


def test_fault_1_schemas_hold_under_auto_without_strict():
    schema = closed(code={"type": "string", "pattern": "^[A-Z]+$", "maxLength": 3})
    assert can_pass(schema, '{"code": "ABC"}')
    for wrong in ('{"code": "ABCD"}', '{"code": "abc"}', "{}", '{"code": "A", "more": 1}', '"ABC"'):
        assert not can_pass(schema, wrong)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "maxLength": 9}, r'"a \"b\"\n"'),
        ({"type": "number", "minimum": -1, "maximum": 1}, "-0.5"),
        ({"type": "object"}, '{"any": [1, {"thing": null}]}'),
        ({"enum": ["已发货", "🦩"]}, '"🦩"'),
        ({"type": "string"}, '"00417"'),
        ({"type": ["array", "null"]}, "[2, 3]"),
        ({"type": "string"}, r'"a</tool_call>\"}}\n<tool_call>"'),
        ({"const": "a}\n</tool_call>"}, r'"a}\n</tool_call>"'),
        ({"type": "string", "pattern": r"\d\/"}, '"a1/b"'),
        ({"description": "Anything."}, "false"),
    ],
)
def test_faults_2_5_and_6_good_values_arrive_unchanged(schema, value):
    arguments = f'{{"v": {value}}}'
    reply = play(call("f", arguments), asking("Go.", Tool("f", schema=closed(v=schema))))
    assert reply == Reply(calls=[("f", arguments)], reason="tool_calls")


def test_fault_3_keys_come_in_any_order_unless_strict():
    backwards = '{"on": true, "room": "hall"}'
    assert can_pass(LAMP.schema, backwards)
    assert not can_pass(LAMP.schema, backwards, strict=True)
    assert not can_pass(LAMP.schema, '{"on": true, "on": true, "room": "hall"}')
    assert not can_write('{"safe": true, "why": ""}', asking(response_format=VERDICT))


def test_arguments_are_objects_with_declared_keys_and_plain_integers():
    schema = {"properties": {"n": {"type": "integer"}}}
    assert can_pass(schema, '{"n": 1}')
    for wrong in ('{"n": 1.0}', '{"m": 1}', '{"n":1}', "1"):
        assert not can_pass(schema, wrong)


def test_fault_13_whitespace_and_digits_are_capped_but_not_banned():
    conversation = asking(response_format=VERDICT)
    assert can_write(json.dumps(json.loads(RULING), indent=4), conversation)
    assert not can_write(RULING.replace(": ", ":" + "\n" * 500), conversation)
    assert not can_pass(closed(x={"type": "number"}), '{"x": 0.' + "3" * 500 + "}")


def test_fault_4_a_turn_cut_anywhere_ends_as_length():
    script, conversation = OUTPUTS["preamble"] + "\n" + call(*PINGED), asking("Go.", LAMP, PING)
    whole, tokenizer = play(script, conversation), load_tokenizer(GRANITE)
    tokens = tokenizer.encode(script)
    assert whole.finish.usage.completion_tokens == len(tokens) + 1
    for limit in range(1, len(tokens) + 1):
        reply = play(script, conversation, max_tokens=limit)
        assert (reply.reason, reply.finish.usage.completion_tokens) == ("length", limit)
        assert reply.calls == whole.calls[: len(reply.calls)]
        assert len(reply.calls) <= tokenizer.decode(tokens[:limit]).count("</tool_call>")
        assert "On it.\n".startswith(reply.content)


def test_the_context_cuts_a_turn_and_refuses_a_prompt():
    prompt_tokens = play("", asking()).finish.usage.prompt_tokens
    reply = answer(scripted_model("a b c d e", context_length=prompt_tokens + 3), asking(), max_tokens=32000)
    assert reply == Reply(content="a b c", reason="length")
    with pytest.raises(PromptTooLong):
        answer(scripted_model(context_length=prompt_tokens), asking())


def test_text_held_back_as_a_possible_marker_is_not_lost():
    assert play("a <tool", asking("Go.", LAMP), SMOLLM2) == Reply(content="a <tool", reason="stop")
    assert play("a <tool_", asking("Go.", LAMP), SMOLLM2, max_tokens=3) == Reply(content="a <tool", reason="length")
    assert play(" a \n", asking("Go.", LAMP)).content == " a \n"


def test_arguments_stream_as_they_are_written():
    model = scripted_model(call("save_note", '{"text": "one two three four five six"}'))

    async def tokens_sent_at_each_delta():
        stream = model.prepare(asking("Go.", NOTE), Sampling()).stream()
        return {model.engine.tokens_sent async for event in stream if isinstance(event, CallArguments)}

    assert len(asyncio.run(tokens_sent_at_each_delta())) >= 8


def test_names_that_begin_alike_or_need_escapes_are_told_apart():
    tools = [Tool(name) for name in ("get", "get_all", 'say "hi"', "天気")]
    script = "\n".join(call(json.dumps(tool.name, ensure_ascii=False)[1:-1], "{}") for tool in tools)
    assert play(script, asking("Go.", *tools)).calls == [(tool.name, "{}") for tool in tools]


def test_a_blocked_model_cannot_flee_into_escapes():
    conversation = asking("Go.", Tool("book", schema=closed(day={"type": "string", "format": "date"})))
    assert can_write(call("book", '{"day": "2027-03-03"}'), conversation)
    assert not can_write(call("book", r'{"day": "\u0032027-03-03"}'), conversation)


def test_an_empty_list_is_no_call_where_the_family_was_taught_so():
    assert play("<tool_call>[]</tool_call>", asking("Go.", LAMP), SMOLLM2) == Reply(reason="stop")
    assert not can_write("<tool_call>[]</tool_call>", asking("Go.", LAMP, tool_choice=REQUIRED), tokenizer=SMOLLM2)


THOUGHT = "<think>\nFirst this.\n\nEND of thought.\n</think>\n"


def test_fault_10_reasoning_comes_apart_and_all_after_it_is_constrained():
    thought = "First this.\n\nEND of thought."
    forced = asking("Go.", LAMP, tool_choice=REQUIRED, thinking=True)
    reply = play(THOUGHT + call(*HALL), forced, SMOLLM3)
    assert reply == Reply(thought, calls=[HALL], reason="tool_calls")
    assert reply.finish.usage.reasoning_tokens == len(load_tokenizer(SMOLLM3).tokenize(THOUGHT.rstrip()))
    assert can_write(call(*HALL), forced, tokenizer=SMOLLM3)
    for wrong in (THOUGHT + "Hello.", THOUGHT, "<think>\nUnfinished", "<think>\n" + call(*HALL)):
        assert not can_write(wrong, forced, tokenizer=SMOLLM3)

    structured = asking(response_format=VERDICT, thinking=True)
    assert play(THOUGHT + RULING, structured, SMOLLM3) == Reply(thought, RULING, reason="stop")
    assert play(THOUGHT, structured, SMOLLM3, max_tokens=4) == Reply("First this", reason="length")


def test_fault_10_thinking_off_leaves_the_grammar_on():
    conversation = asking(response_format=VERDICT)
    assert play(RULING, conversation, SMOLLM3) == Reply(content=RULING, reason="stop")
    assert not can_write(THOUGHT + RULING, conversation, tokenizer=SMOLLM3)
    assert not can_write("A poem.", conversation, tokenizer=SMOLLM3)


@pytest.mark.parametrize("name", ["qwen3_thinking_2507", "deepseek_r1_distill"])
def test_fault_10_a_prompt_that_opens_reasoning_starts_inside_it(templates, name):
    reply = play("Hm.\n</think>\n\n" + RULING, asking(response_format=VERDICT), SMOLLM3, templates[name])
    assert reply == Reply("Hm.", RULING, reason="stop")


@pytest.mark.parametrize(
    ("stops", "content", "found"),
    [
        (("END",), "One, two. ", "END"),
        (("wo. E",), "One, t", "wo. E"),
        (("two. END", ". "), "One, two", ". "),
        (("One",), "", "One"),
        (("", "three!"), "One, two. END three", None),
    ],
)
@pytest.mark.parametrize("tools", [(), (LAMP,)])
def test_a_stop_string_ends_plain_content(stops, content, found, tools):
    reply = play("One, two. END three", asking("Go.", *tools), stop=stops)
    assert (reply, reply.finish.stop_text) == (Reply(content=content, reason="stop"), found)


def test_a_stop_string_ends_nothing_else():
    stops = ("END", "\n", "}", "<tool_call>", "it.!")
    note = ("save_note", '{"text": "END"}')
    assert play("On it.\n" + call(*note), asking("Go.", NOTE), stop=stops) == Reply(
        "", "On it.", [note], None, "tool_calls"
    )
    assert play(RULING, asking(response_format=VERDICT), stop=stops).content == RULING
    reply = play(THOUGHT + "Yes END no", asking(thinking=True), SMOLLM3, stop=stops)
    assert (reply.reasoning, reply.content) == ("First this.\n\nEND of thought.", "Yes ")


def test_logprobs_are_those_of_the_content():
    content = "Día 🦩 done."
    reply = play(THOUGHT + content + "\n" + call(*HALL), asking("Go.", LAMP, thinking=True), SMOLLM3, top_logprobs=2)
    assert b"".join(entry.utf8 for entry in reply.logprobs).decode().rstrip() == reply.content == content
    assert {len(entry.top) for entry in reply.logprobs} == {2}
    structured = play(RULING, asking(response_format=VERDICT), top_logprobs=0)
    assert "".join(entry.text for entry in structured.logprobs) == RULING
    assert play(content, asking()).logprobs == []


def check_any_split(text, conversation, tokenizer, template=None, splits=5, **sampling):
    expected, rng = play(text, conversation, tokenizer, template, **sampling), random.Random(text)
    for _ in range(splits):
        model = scripted_model(tokenizer=tokenizer, template=template, run_length=rng.randint(1, 6))
        model.engine.scripts = [random_split(text, model, rng)]
        assert answer(model, conversation, **sampling) == expected
    return expected


ODD = '{"text": "港 ⛵ \\"}}\\n</tool_call>"}'


@pytest.mark.parametrize(
    ("tokenizer", "text"),
    [
        (GRANITE, "É <tool \n\n" + call("save_note", ODD) + "\n" + call(*PINGED) + "\nAnd so"),
        (GRANITE, "abcab 🦩 abcabd tail"),
        (SMOLLM3, THOUGHT + "Sure <thin \n" + call("save_note", ODD)),
        (SMOLLM2, f'<<tool_c <tool_call>[{{"name": "save_note", "arguments": {ODD}}}]</tool_call>'),
    ],
)
def test_fault_9_any_split_gives_the_same_events(tokenizer, text):
    reply = check_any_split(text, asking("Go.", NOTE, PING, thinking=True), tokenizer, splits=12, stop=("abcabd",))
    assert reply.calls[:1] == [("save_note", ODD)] or reply.content == "abcab 🦩 "


UNREADABLE = ResponseFormat({"pattern": "["})
DANGLING = closed(box={"$ref": "#/$defs/Box"})


@pytest.mark.parametrize(
    ("conversation", "kind", "part", "index", "message"),
    [
        (asking("Go.", LAMP, Tool("ship", schema=DANGLING)), BadSchema, "tools", 1, "'ship'.*/properties/box"),
        (asking("Go.", Tool("word", schema={"type": "string"})), BadSchema, "tools", 0, "'word'"),
        (asking("Go.", LAMP, response_format=UNREADABLE), BadSchema, "response_format", None, "pattern"),
        (asking("Go.", LAMP, LAMP), BadRequest, "tools", 1, "two tools"),
        (asking("Go.", Tool("")), BadRequest, "tools", 0, "name"),
        (asking("Go.", LAMP, tool_choice=ToolChoice(allowed=("ferry",))), BadRequest, "tool_choice", None, "'ferry'"),
        (asking("Go.", tool_choice=REQUIRED), BadRequest, "tool_choice", None, "no tool"),
        (Conversation(()), BadRequest, "messages", None, "message"),
    ],
)  # fmt: skip
def test_fault_7_refusals_come_before_any_stream_and_name_the_cause(conversation, kind, part, index, message):
    with pytest.raises(kind, match=message) as refusal:
        scripted_model().prepare(conversation, Sampling())
    assert (refusal.value.part, refusal.value.index) == (part, index)


@pytest.mark.parametrize("token", [-1, 10**6])
def test_a_bias_outside_the_vocabulary_is_refused(token):
    with pytest.raises(BadRequest, match="vocabulary"):
        scripted_model().prepare(asking(), Sampling(logit_bias={token: 1}))


def test_an_unknown_format_refuses_tools_and_serves_the_rest(templates):
    model = scripted_model("Hello.", RULING, tokenizer=SMOLLM2, template=templates["olmo3_instruct"])
    with pytest.raises(BadRequest, match="not recognised"):
        answer(model, asking("Go.", LAMP))
    assert answer(model, asking()).content == "Hello."
    assert answer(model, asking(response_format=VERDICT)).content == RULING


@pytest.mark.parametrize(
    ("script", "conversation"),
    [(call("set_lamp", '{"room": "attic"}'), asking("Go.", LAMP)), ('{"why": 1}', asking(response_format=VERDICT))],
)
def test_what_a_faulty_grammar_lets_through_fails_the_request(monkeypatch, caplog, script, conversation):
    of = turn_grammar.Schema.of
    monkeypatch.setattr(turn_grammar.Schema, "of", lambda _, *rest: of({"type": "object"}, *rest))
    model = scripted_model(script)
    with pytest.raises(GenerationError, match="final check"):
        answer(model, conversation)
    assert (model.failed_checks, model.engine.running) == (1, 0)
    assert "final check" in caplog.text


def test_an_unexpected_fault_is_logged_but_not_shown(caplog):
    with pytest.raises(GenerationError) as failure:
        play(["Hello", KeyError("private")], asking())
    assert "private" in caplog.text
    assert "private" not in str(failure.value)


def test_choices_get_seeds_of_their_own():
    model = scripted_model("Hi")
    for seed in (-1, 0, 0):
        turn = model.prepare(asking(), Sampling(seed=seed))
        for choice in (0, 1):
            asyncio.run(fold(turn.stream(choice)))
    seeds = [job.sampling.seed for job in model.engine.jobs]
    assert len(set(seeds)) == 4
    assert seeds[2:4] == seeds[4:]
