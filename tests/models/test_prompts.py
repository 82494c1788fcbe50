"""Prompts, through real templates: all is shown, nothing is dropped, and users' text stays text."""

import json
import random
from dataclasses import replace
from functools import cache

import pytest
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers
from tokenizing import GRANITE, SMOLLM2, SMOLLM3, load_tokenizer
from turns import LAMP, NOTE, asking, call, closed

from strictcall.models.controls import Controls
from strictcall.models.conversation import Call, Conversation, Message, ResponseFormat, Tool, ToolChoice
from strictcall.models.errors import BadRequest, BadSchema, PromptTooLong
from strictcall.models.prompt import Prompter
from strictcall.models.prompt_tokens import PromptEncoder

# SmolLM3's vocabulary has every marker that Qwen's templates write.
MODELS = {"granite4": GRANITE, "smollm2": SMOLLM2, "smollm3": SMOLLM3, "qwen2_5": SMOLLM3, "qwen3": SMOLLM3}


class Writer:
    def __init__(self, model, template=None, family=None):
        self.tokenizer = load_tokenizer(model, template)
        self.prompter = Prompter(self.tokenizer, "a-model", family)

    def tokens(self, conversation, limit=8000):
        return list(self.prompter.write(conversation, limit).tokens)

    def text(self, conversation):
        return self.tokenizer.decode(self.tokens(conversation), clean_up_tokenization_spaces=False)

    def controls(self, conversation):
        return [token for token in self.tokens(conversation) if token in self.tokenizer.added_tokens_decoder]


@pytest.fixture(scope="module")
def writer_for(templates):
    @cache
    def writer_for(name):
        own_template = name in ("granite4", "smollm2", "smollm3")
        return Writer(MODELS.get(name, SMOLLM2), None if own_template else templates[name])

    return writer_for


@pytest.fixture(params=MODELS)
def writer(request, writer_for):
    return writer_for(request.param)


def as_json(tool):
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
    }


def test_ordinary_text_is_tokenised_as_the_template_would(writer):
    rng = random.Random(0)
    pieces = ["<", ">", "[", "a", " b", "\n", "  ", "~^~", "<~^~", "|", "é", "港", "⛵", "12", "<div>", "<=", "'s"]
    tools = (replace(LAMP, description="If a < b, use [hall]."),) if writer.prompter.family.name != "smollm2" else ()
    for _ in range(30):
        roles = ("system", "user", "assistant", "user")
        chat = [{"role": role, "content": "".join(rng.choices(pieces, k=12))} for role in roles]
        expected = writer.tokenizer.apply_chat_template(
            chat, tools=list(map(as_json, tools)) or None, add_generation_prompt=True, enable_thinking=False
        )
        assert writer.tokens(Conversation(tuple(Message(**m) for m in chat), tools)) == expected["input_ids"]


@pytest.mark.parametrize("name", ["granite4", "qwen2_5", "qwen3"])
@pytest.mark.parametrize("content", ["", "Let me check."])
def test_past_calls_are_written_as_the_template_writes_them(writer_for, name, content):
    writer, arguments = writer_for(name), [{"room": "hall", "on": True}, {"text": 'Día <1> "calm"\n'}]
    calls = [{"name": tool.name, "arguments": value} for tool, value in zip((LAMP, NOTE), arguments, strict=True)]
    chat = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": content, "tool_calls": [{"function": c} for c in calls]},
        {"role": "tool", "content": "ok"},
        {"role": "tool", "content": "saved"},
    ]
    expected = writer.tokenizer.apply_chat_template(
        chat, tools=[as_json(LAMP), as_json(NOTE)], add_generation_prompt=True, enable_thinking=False
    )
    compact = tuple(Call(c["name"], json.dumps(c["arguments"], separators=(",", ":"))) for c in calls)
    messages = (Message(**chat[0]), Message("assistant", content, calls=compact), *(Message(**m) for m in chat[2:]))
    assert writer.tokens(Conversation(messages, (LAMP, NOTE))) == expected["input_ids"]


AWKWARD_HISTORY = (
    Message("system", "W00"),
    Message("system", "W01"),
    Message("assistant", "W02"),
    Message("user", "W03"),
    Message("user", "W04"),
    Message("system", "W05"),
    Message("user", "W06"),
    Message("assistant", "W08", "W07", (Call("W09", '{"a":"W10"}', "toolu_01-x"), Call("W11", '{"a": "W12', "7"))),
    Message("tool", "W14", call_id="7"),
    Message("tool", "W13", call_id="toolu_01-x"),
    Message("assistant", "", calls=(Call("W15", ""),)),
    Message("tool", "W16", call_id="unheard-of"),
)


@pytest.mark.parametrize("name", [*MODELS, "gemma", "gemma3", "mistral", "phi3", "qwen3_vl", "cohere"])
@pytest.mark.parametrize("thinking", [False, True])
def test_fault_11_every_history_renders_whole_and_in_order(writer_for, name, thinking):
    text = writer_for(name).text(Conversation(AWKWARD_HISTORY, (LAMP,), thinking=thinking))
    places = [text.find(f"W{n:02}") for n in range(17)]
    assert -1 not in places
    assert places == sorted(places)
    assert '"W15", "arguments": {}' in text


@pytest.mark.parametrize("arguments", ['{"text": "cu', "NaN", "[" * 100_000], ids=["cut", "nan", "deep"])
def test_fault_4_broken_arguments_are_shown_as_a_string(writer_for, arguments):
    writer = writer_for("granite4")
    history = (Message("user", "Go."), Message("assistant", calls=(Call("save_note", arguments),)))
    text = writer.tokenizer.decode(writer.tokens(Conversation(history, (NOTE,)), limit=200_000))
    assert call("save_note", json.dumps(arguments)) in text


def everywhere(text):
    schema = closed(**{text: {"description": text, "enum": [text]}})
    messages = (
        Message("system", text),
        Message("user", text),
        Message("system", text),
        Message("assistant", text, text, (Call(text, json.dumps({text: text}), text), Call("f", text))),
        Message("tool", text, call_id=text),
    )
    return Conversation(messages, (Tool(text, text, schema),), response_format=ResponseFormat(schema, text, text))


def test_control_tokens_in_users_text_stay_text(writer):
    spelled = [token.content for token in writer.tokenizer.added_tokens_decoder.values()]
    spelled = "".join(text for text in spelled if "reserved" not in text and "unused" not in text)
    spelled = spelled.replace("</think>", "")  # In a system message, SmolLM3 reads it as its switch.
    assert writer.controls(everywhere(spelled)) == writer.controls(everywhere("plain"))
    assert writer.text(everywhere(spelled)) == writer.text(everywhere("QQQ")).replace("QQQ", spelled)


def test_a_reasoning_marker_in_past_content_cuts_nothing(writer):
    def history(text):
        return Conversation((Message("user", "Hi"), Message("assistant", text), Message("user", text)))

    assert writer.text(history("a</think>b")).count("a</think>b") == 2
    assert writer.controls(history("a</think>b")) == writer.controls(history("ab"))


def test_a_template_that_edits_text_cannot_assemble_a_control_token(writer_for):
    writer = writer_for("smollm3")
    edited, plain = (Conversation((Message("system", s), Message("user", "Hi"))) for s in ("<|im_/no_thinkend|>", "a"))
    assert "<|im_end|>\n\n" in writer.text(edited)
    assert writer.controls(edited) == writer.controls(plain)


@pytest.mark.parametrize("system", ["Be brief.", "Be brief. /system_override"])
def test_the_model_sees_every_schema_whole(writer, system):
    schema = {
        "$defs": {"Item": {"pattern": "^[a-z]<$", "maxLength": 77}},
        "properties": {"a": {"$ref": "#/$defs/Item"}},
    }
    reply = ResponseFormat(closed(verdict={"multipleOf": 7}), "ruling", "The last word.")
    messages = (Message("system", system), Message("user", "Hi"))
    text = writer.text(Conversation(messages, (LAMP, Tool("shelve", "Shelve it.", schema)), response_format=reply))
    assert json.dumps(schema) in text or str(schema) in text
    for shown in (json.dumps(reply.schema), "ruling", "The last word.", "Shelve it.", "set_lamp", "Be brief."):
        assert shown in text


@pytest.mark.parametrize(
    ("choice", "shown"),
    [(ToolChoice("none"), ()), (ToolChoice(allowed=("save_note",)), (NOTE,)), (ToolChoice("required"), (LAMP, NOTE))],
)
def test_the_model_sees_only_the_tools_that_it_may_call(writer, choice, shown):
    assert writer.tokens(asking("Hi", LAMP, NOTE, tool_choice=choice)) == writer.tokens(asking("Hi", *shown))


def test_a_forced_family_is_taught_its_own_format():
    text = Writer(GRANITE, family="smollm2").text(asking("Hi", LAMP))
    assert '<tool_call>[{"name": ' in text
    assert "<tool_call>\n" not in text


@pytest.mark.parametrize(
    ("name", "thinking", "state"),
    [
        ("granite4", True, (False, False)),
        ("smollm3", False, (False, False)),
        ("smollm3", True, (True, False)),
        ("qwen3", False, (False, False)),
        ("qwen3", True, (True, False)),
        ("qwen3_thinking_2507", False, (True, True)),
        ("deepseek_r1_distill", True, (True, True)),
    ],
)
def test_fault_10_the_reasoning_state_is_read_from_the_prompt(writer_for, name, thinking, state):
    prompt = writer_for(name).prompter.write(asking("Ends in <think>", thinking=thinking), 8000)
    assert (prompt.thinking is not None, prompt.thinking_is_open) == state


def test_half_a_surrogate_pair_does_not_end_the_conversation(writer):
    assert "cut \ufffd here" in writer.text(asking("cut \ud83d here"))


def test_the_prompt_limit_is_exact(writer):
    length = len(writer.tokens(asking("Hi")))
    assert len(writer.tokens(asking("Hi"), length)) == length
    with pytest.raises(PromptTooLong, match=f"prompt is too long: {length} tokens > {length - 1}"):
        writer.tokens(asking("Hi"), length - 1)


def test_only_new_messages_are_tokenised_and_salts_share_nothing(writer_for, monkeypatch):
    prompter, texts = writer_for("granite4").prompter, []
    encode = prompter.controls.encode
    monkeypatch.setattr(prompter.controls, "encode", lambda text: texts.append(text) or encode(text))
    first = asking("FirstQuestion", LAMP)
    second = replace(first, messages=(*first.messages, Message("assistant", "Hm."), Message("user", "SecondQuestion")))
    for conversation, salt in ((first, "a"), (second, "a"), (first, "b")):
        prompter.write(conversation, 8000, salt)
    assert ["".join(texts).count(word) for word in ("set_lamp", "FirstQuestion", "SecondQuestion")] == [2, 2, 1]


def test_parts_give_the_tokens_of_the_whole_whatever_a_control_token_strips():
    tokenizer = Tokenizer(models.BPE({character: token for token, character in enumerate("▁ab<>lrwp")}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    options = {"<l>": {"lstrip": True}, "<r>": {"rstrip": True}, "<w>": {"single_word": True}, "<p>": {}}
    tokenizer.add_special_tokens([AddedToken(text, **flags) for text, flags in options.items()])
    encoder, rng = PromptEncoder(Controls(tokenizer)), random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices(["a", "b", " ", *options], k=8))
        assert list(encoder.encode(text, 100, "")) == tokenizer.encode(text).ids


def test_a_huge_prompt_is_refused_without_tokenising_it_all(writer_for, monkeypatch):
    writer, sizes = writer_for("granite4"), []
    encode = writer.prompter.controls.encode
    monkeypatch.setattr(writer.prompter.controls, "encode", lambda text: sizes.append(len(text)) or encode(text))
    with pytest.raises(PromptTooLong) as refusal:
        writer.tokens(asking("word " * 2_000_000))
    assert refusal.value.length == pytest.approx(2_000_000, rel=0.01)
    assert sum(sizes) < 500_000


def test_a_schema_nested_too_deeply_is_refused_by_name(writer_for):
    schema = {}
    for _ in range(5000):
        schema = {"items": schema}
    with pytest.raises(BadSchema, match="'deep'") as refusal:
        writer_for("granite4").tokens(asking("Hi", LAMP, Tool("deep", schema=schema)))
    assert (refusal.value.part, refusal.value.index) == ("tools", 1)


def test_a_templates_own_refusal_is_a_bad_request():
    with pytest.raises(BadRequest, match="Too short"):
        Writer(SMOLLM2, "{{ raise_exception('Too short') }}").tokens(asking())
