"""Each family's prompts, beside what its real template renders."""

import json

import pytest
from native import HARBOUR_TOOLS, LOG, NATIVE, STRING, TEMPLATES, TIDE, forced, values
from scripted import scripted_model
from test_prompts import AWKWARD_HISTORY, as_json, everywhere
from tokenizing import load_tokenizer
from turns import answer, asking, closed

from strictcall.models.conversation import Call, Conversation, Message, Sampling, Tool
from strictcall.models.errors import BadRequest, LoadError
from strictcall.models.families import FAMILIES, PastCall
from strictcall.models.prompt import Prompter

QUESTION = {"role": "user", "content": "Go."}
FLAT_TOOLS = HARBOUR_TOOLS[:3]  # Hermes's template breaks on an array.


@pytest.fixture
def tiny(folder_of):
    return folder_of("tiny-special")


def prompt_text(model, conversation):
    return model.engine.tokenizer.decode(model.prepare(conversation, Sampling()).job.prompt)


def by_template(model, template, chat, **options):
    options |= model._prompter.template.switches.variables(False)
    tools = list(map(as_json, FLAT_TOOLS))
    return model.engine.tokenizer.apply_chat_template(chat, tools, chat_template=template, tokenize=False, **options)


def with_calls(model, calls):
    """The message as its template takes it."""
    past = [PastCall(*call, n) for n, call in enumerate(calls[:1] if model.family.single else calls)]
    return past, model._prompter._writers[0].abilities.calls.message(model.family, past)


@pytest.mark.parametrize("name", NATIVE)
def test_past_calls_and_results_are_written_as_the_template_writes_them(all_templates, tiny, name):
    model = scripted_model(tokenizer=tiny, template=all_templates[name], context_length=99999)
    assert name in TEMPLATES[model.family.name]
    past, message = with_calls(model, [LOG, TIDE])
    results = [
        {"role": "tool", "content": c.name * 2, "tool_call_id": model.family.id_of(c), "name": c.name} for c in past
    ]
    expected = by_template(model, all_templates[name], [QUESTION, message, *results], add_generation_prompt=True)

    calls = tuple(Call(call.name, json.dumps(call.arguments), f"toolu_{call.name}") for call in past)
    answers = [Message("tool", call.name * 2, call_id=call.id) for call in reversed(calls)]
    ours = prompt_text(
        model, Conversation((Message(**QUESTION), Message("assistant", calls=calls), *answers), FLAT_TOOLS)
    )
    assert ours.partition("Go.")[2] == expected.partition("Go.")[2]


@pytest.mark.parametrize("name", NATIVE)
def test_what_the_template_renders_the_grammar_accepts(all_templates, tiny, name):
    model = scripted_model(tokenizer=tiny, template=all_templates[name], context_length=99999)
    past, message = with_calls(model, [LOG, TIDE])
    header = by_template(model, all_templates[name], [QUESTION], add_generation_prompt=True).partition("Go.")[2]
    turn = by_template(model, all_templates[name], [QUESTION, message]).partition("Go.")[2]
    start = turn.index(model.family.write(past)[:12])
    for ending in (model._prompter.template.ending, *model.family.stop):
        turn = turn.rstrip().removesuffix(ending)
    thinking = model._prompter.thinking
    closer = thinking.close + thinking.gap if thinking and header.rstrip().endswith(thinking.open) else ""
    model.engine.scripts = [closer + turn[start:]]
    assert values(answer(model, asking("Go.", *HARBOUR_TOOLS))) == [(call.name, call.arguments) for call in past]


@pytest.mark.parametrize("name", NATIVE)
def test_tools_are_listed_by_the_template_or_else_by_the_row(all_templates, tiny, name):
    model = scripted_model(tokenizer=tiny, template=all_templates[name], context_length=99999)
    ours = prompt_text(model, asking("Go.", *FLAT_TOOLS))
    expected = by_template(model, all_templates[name], [QUESTION], add_generation_prompt=True)
    if "get_tide" not in expected:
        assert "### get_tide\nDescription: Tides.\n\nParameters: " + json.dumps(HARBOUR_TOOLS[0].schema) in ours
    else:
        assert ours == expected


@pytest.fixture(params=[*NATIVE, "deepseekv3_v3", "phi4_mini", "Kimi-K2-Instruct", *(f"--{name}" for name in FAMILIES)])
def model(request, all_templates, tiny):
    """A real template, or a family forced on a plain one."""
    if request.param.startswith("--"):
        return forced(request.param[2:], tokenizer=tiny, context_length=99999)
    return scripted_model(tokenizer=tiny, template=all_templates[request.param], context_length=99999)


@pytest.mark.parametrize("thinking", [False, True])
def test_fault_11_no_message_call_or_result_is_lost(model, thinking):
    text = prompt_text(model, Conversation(AWKWARD_HISTORY, HARBOUR_TOOLS, thinking=thinking))
    assert [n for n in range(17) if f"W{n:02}" not in text and n != 7] == []  # Past reasoning is the template's choice.


def test_an_agents_history_keeps_its_content_and_its_results_in_order(model):
    def step(n):
        calls = (Call("get_tide", f'{{"harbour": "W{n + 1}"}}', "a"), Call("get_tide", '{"harbour": "x"}', "b"))
        return (
            Message("assistant", f"W{n}", calls=calls),
            Message("tool", f"W{n + 3}", "", (), "b"),
            Message("tool", f"W{n + 2}", "", (), "a"),
        )

    messages = (Message("system", "W10"), Message("user", "W11"), *step(12), *step(16))
    text = prompt_text(model, Conversation(messages, HARBOUR_TOOLS))
    places = [text.rindex(f"W{n}") for n in range(10, 20)]
    assert places == sorted(places)
    is_wrapped = "<tool_response>" in model._prompter.template.source or model.family.template
    assert is_wrapped or "<tool_response>" not in text  # The results are in the template's own form.


def test_fault_11_turns_may_be_empty_unanswered_or_follow_a_result(model):
    asked, result = Message("assistant", calls=(Call("get_tide", "{}"),)), Message("tool", "W03")
    users = [Message("user", f"W0{n}") for n in (0, 1, 2, 4)]
    messages = (users[0], Message("assistant"), users[1], asked, users[2], asked, result, users[3])
    text = prompt_text(model, Conversation(messages, HARBOUR_TOOLS))
    assert [n for n in range(5) if f"W0{n}" not in text] == []


def test_a_result_does_not_take_the_place_of_an_earlier_call_that_has_none(model):
    def prompt(*results):
        asked = Message("assistant", calls=tuple(Call("get_tide", "{}", id) for id in "abc"))
        return prompt_text(model, Conversation((Message("user", "Go."), asked, *results)))

    second = Message("tool", "High.", call_id="b")
    assert model.family.single or prompt(second) == prompt(Message("tool", "(no result)", call_id="a"), second)
    assert "(no result)" not in prompt(Message("tool", "High.", call_id="a"))


@pytest.mark.parametrize("family", ["hermes", "qwen3-coder", "gemma4", "llama-pythonic"])
@pytest.mark.parametrize("depth", [249, 330, 490, 990])
def test_past_arguments_of_any_depth_are_shown(tiny, family, depth):
    nested = "[" * depth + "]" * depth
    messages = (Message("user", "Go."), Message("assistant", calls=(Call("f", f'{{"a":{nested}}}'),)))
    text = prompt_text(forced(family, tokenizer=tiny), Conversation(messages))
    assert nested in text
    assert (f'":{nested}' in text) == (depth > 249)  # As the client spelled it, so in a string.


def test_the_model_sees_every_keyword(model):
    schema = closed(description={"$ref": "#/$defs/Item"}, b={"anyOf": [STRING, {"multipleOf": 77}]}, c={})
    tool = Tool("shelve", "Shelve it.", schema | {"$defs": {"Item": {"pattern": "^zebra$"}}, "minProperties": 2})
    text = prompt_text(model, asking("Go.", tool, *HARBOUR_TOOLS))
    assert [
        word for word in ("Shelve it.", "multipleOf", "77", "^zebra$", "minProperties", "save_log") if word not in text
    ] == []


def test_control_tokens_in_users_text_stay_text(model):
    controls = model._prompter.controls

    def control_tokens(text):
        tokens = model._prompter.write(everywhere(text), 10**6).tokens
        return [token for token in tokens if token in controls.ids.values()]

    assert control_tokens("".join(controls.ids) + "x") == control_tokens("plain")


def test_a_template_that_drops_messages_is_an_error(folder_of):
    model = scripted_model(tokenizer=folder_of("tiny-text"), template="{{ messages[-1].content }}")
    with pytest.raises(BadRequest, match="drops a message"):
        prompt_text(
            model, Conversation((Message("user", "One"), Message("assistant", "Two"), Message("user", "Three")))
        )


def test_kimis_results_name_their_calls_by_a_count_that_runs_on(all_templates, tiny):
    model = scripted_model(tokenizer=tiny, template=all_templates["Kimi-K2.5"])
    step = (Message("assistant", calls=(Call("ping", "{}", "call_x"),)), Message("tool", "ok", call_id="call_x"))
    text = prompt_text(model, Conversation((Message("user", "Go."), *step, *step)))
    assert [text.count(f"functions.ping:{n}") for n in range(3)] == [2, 2, 0]


HISTORY = (
    Message("user", "Tide?"),
    Message("assistant", "Hm.", calls=(Call("get_tide", '{"harbour": "Brest"}'),)),
    Message("tool", "High."),
)


@pytest.mark.parametrize(
    ("family", "pieces"),
    [
        (
            "gorilla-v2",
            ['### Instruction: <<function>>[{"name": "get_tide"', "]\n<<question>>Tide?\n### Response: Hm."],
        ),
        (
            "nexusraven-v2",
            ['Function:\ndef get_tide(days: int = None, harbour: str):\n    """', "User Query: Tide?<human_end>"],
        ),
        ("phi4-mini", ['serve.<|tool|>[{"name": "get_tide"', "}]<|/tool|>"]),
        ("llama-pythonic", ['as JSON:\n\n[\n    {\n        "name": "get_tide"', "[get_tide(harbour='Brest')]"]),
        (
            "xlam1",
            ['TOOLS]\n[{"name": "get_tide", "description": "Tides.", "parameters": {"days": ', "QUERY]\nTide?\n[END"],
        ),
    ],
)
def test_a_row_writes_the_prompt_that_its_model_was_trained_on(tiny, family, pieces):
    text = prompt_text(forced(family, tokenizer=tiny), Conversation(HISTORY, HARBOUR_TOOLS[:1]))
    assert [piece for piece in pieces if piece not in text] == []


def test_xlams_history_is_json_steps(tiny):
    text = prompt_text(forced("xlam1", tokenizer=tiny), Conversation(HISTORY, HARBOUR_TOOLS))
    steps = json.loads(text.partition("[BEGIN OF HISTORY STEPS]")[2].partition("[END")[0])
    calls = [{"name": "get_tide", "arguments": {"harbour": "Brest"}}]
    assert steps == [
        {"step_id": 1, "thought": "", "tool_calls": [], "next_observation": "", "user_input": "Tide?"},
        {"step_id": 2, "thought": "Hm.", "tool_calls": calls, "next_observation": "High.", "user_input": ""},
    ]


def test_a_model_with_no_template_needs_a_row_that_has_one(tiny):
    assert Prompter(load_tokenizer(tiny), "Nexusflow/NexusRaven-V2-13B").family.name == "nexusraven-v2"
    with pytest.raises(LoadError, match="no chat template"):
        Prompter(load_tokenizer(tiny), "a-base-model", "hermes")


@pytest.mark.parametrize("key", ["tool_call", "/tool_call", "|im_end|", "|im_end|>x"])
def test_a_template_cannot_complete_a_control_token_from_a_keyword(all_templates, tiny, key):
    model = scripted_model(tokenizer=tiny, template=all_templates["qwen3_coder"])  # It prints <KEY>value</KEY>.

    def prompt(key):
        tokens = model.prepare(asking("Go.", Tool("f", schema=closed(a=STRING | {key: 1}))), Sampling()).job.prompt
        controls = [token for token in tokens if token in model._prompter.controls.ids.values()]
        return controls, model.engine.tokenizer.decode(tokens)

    controls, text = prompt("QQQ")
    assert prompt(key) == (controls, text.replace("QQQ", key))


def test_unanswered_calls_survive_a_template_that_takes_one_call_and_no_repeated_role(tiny):
    template = (
        "{% for m in messages %}{{ raise_exception('no') if m.role == (loop.previtem or {}).role }}<s>{{ m.content }}"
        "{% for c in m.tool_calls %}{{ {'name': c.function.name, 'parameters': c.function.arguments} | tojson }}"
        "{% endfor %}</s>{% endfor %}{{ '<s>' * add_generation_prompt }}"
    )
    model = scripted_model(tokenizer=tiny, template=template)
    asked = Message("assistant", calls=(Call("first", "{}"), Call("second", "{}")))
    text = prompt_text(model, Conversation((Message("user", "Go."), asked, Message("user", "Stop."))))
    assert (model.family.name, "first" in text, "second" in text) == ("llama3-json", True, True)
