"""Each feature on real weights."""

import asyncio
import json
from dataclasses import replace

import pytest
import torch
from tokenizing import SMOLLM2, load_tokenizer, load_weights
from transformers import AutoConfig, AutoModelForCausalLM
from turns import LAMP, PING, answer, asking, closed, fold

from strictcall.models.conversation import Call, Conversation, Message, ResponseFormat, Sampling, Tool, ToolChoice
from strictcall.models.errors import LoadError
from strictcall.models.model import Model
from strictcall.models.settings import ModelSettings


def test_greedy_output_is_that_of_transformers_generate(smollm2, reusable):
    question, tokenizer = "Describe a harbour at dawn.", load_tokenizer(SMOLLM2)
    chat = [{"role": "user", "content": question}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    length = inputs["input_ids"].shape[1]
    reference = load_weights(SMOLLM2).generate(
        **inputs, max_new_tokens=20, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    logprobs = torch.cat(reference.logits).log_softmax(-1).max(-1).values.tolist()

    for cached_tokens in (0, reusable(length - 1)):
        reply = answer(smollm2, asking(question), salt="reference", max_tokens=20, top_logprobs=1)
        assert reply.content == tokenizer.decode(reference.sequences[0, length:])
        assert [entry.logprob for entry in reply.logprobs] == pytest.approx(logprobs, abs=1e-3)
        assert (reply.finish.usage.prompt_tokens, reply.finish.usage.cached_tokens) == (length, cached_tokens)


def test_seeded_choices_differ_and_repeat(smollm2):
    turn = smollm2.prepare(asking("Invent a name for a boat."), Sampling(top_p=0.95, seed=3, max_tokens=8))

    async def choices():
        return await asyncio.gather(*(fold(turn.stream(choice)) for choice in (0, 1, 0)))

    first, second, again = asyncio.run(choices())
    assert first == again != second


def test_stop_strings_biases_and_penalties(smollm2):
    conversation = asking("Count from one to ten.")
    plain = answer(smollm2, conversation, max_tokens=8).content
    word = plain.split()[2]
    assert answer(smollm2, conversation, max_tokens=8, stop=(word,)).content == plain.partition(word)[0]
    (fog,) = load_tokenizer(SMOLLM2).encode(" fog")
    assert answer(smollm2, conversation, max_tokens=3, logit_bias={fog: 100}).content == " fog" * 3
    biases = dict.fromkeys(load_tokenizer(SMOLLM2).encode(" fog mist"), 100)
    replies = [answer(smollm2, conversation, max_tokens=16, logit_bias=biases, frequency_penalty=p) for p in (-2, 2)]
    assert [len(set(reply.content.split())) for reply in replies] == [1, 2]


def test_a_model_too_small_to_know_tools_still_makes_valid_calls(smollm2):
    reply = answer(smollm2, asking("Wish me good morning.", LAMP, tool_choice=ToolChoice("required")), max_tokens=200)
    assert reply.reason == "tool_calls"
    assert {(name, *sorted(json.loads(arguments))) for name, arguments in reply.calls} == {("set_lamp", "on", "room")}


def test_a_structured_reply_against_the_prompt(smollm2):
    reply_format = ResponseFormat(closed(mood={"enum": ["calm", "eerie"]}))
    reply = answer(smollm2, asking("Write a poem. No JSON.", response_format=reply_format), max_tokens=100)
    assert json.loads(reply.content)["mood"] in ("calm", "eerie")


def test_a_tool_loop_with_parallel_calls_reuses_its_prefix(granite, reusable):
    conversation = asking("Switch the hall lamp on and the study lamp off.", LAMP, PING)
    first = answer(granite, conversation, max_tokens=120)
    expected = [{"room": "hall", "on": True}, {"room": "study", "on": False}]
    assert ([json.loads(arguments) for _, arguments in first.calls], first.reason) == (expected, "tool_calls")

    called = Message("assistant", first.content, calls=tuple(Call(*call) for call in first.calls))
    history = (*conversation.messages, called, Message("tool", "done"), Message("tool", "done"))
    second = answer(granite, replace(conversation, messages=history), max_tokens=8)
    assert second.content and not second.calls
    usage = first.finish.usage
    assert second.finish.usage.cached_tokens == reusable(usage.prompt_tokens + usage.completion_tokens - 1)


def test_fault_8_a_call_required_on_small_talk_is_made_once(granite):
    conversation = asking("Just wish me good morning. Use no tools.", LAMP, PING, tool_choice=ToolChoice("required"))
    reply = answer(granite, conversation, max_tokens=120)
    assert (reply.content, len(reply.calls), reply.reason) == ("", 1, "tool_calls")


def test_a_request_for_a_tool_that_is_not_allowed_is_not_turned_into_another_call(granite):
    weather = Tool("get_weather", "Get the current weather in a city.", closed(city={"type": "string"}))
    conversation = asking("Weather in Oslo?", weather, LAMP, tool_choice=ToolChoice(allowed=("set_lamp",)))
    reply = answer(granite, conversation, max_tokens=4)
    assert reply.content and not (reply.calls or reply.cut_call)


def test_fault_12_a_model_that_wants_to_answer_is_not_pushed_into_a_call(granite):
    asked = asking("Switch the hall lamp on.", LAMP, response_format=ResponseFormat(closed(done={"type": "boolean"})))
    called = Message("assistant", calls=(Call(*answer(granite, asked, max_tokens=40).calls[0]),))
    conversation = replace(asked, messages=(*asked.messages, called, Message("tool", "The lamp is on.")))
    assert json.loads(answer(granite, conversation, max_tokens=20).content) == {"done": True}
    openings = [answer(granite, conversation, temperature=1, seed=seed, max_tokens=1).content for seed in range(12)]
    assert sum(map(bool, openings)) >= 11


def test_a_folder_is_served_with_progress(tmp_path):
    tokenizer, steps = load_tokenizer(SMOLLM2), []
    config = AutoConfig.from_pretrained(SMOLLM2)
    config.num_hidden_layers, config.vocab_size = 1, len(tokenizer) + 40  # More logits than tokens, as is common.
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    model = Model.load(str(tmp_path), ModelSettings(context_length=64, dtype="bfloat16"), steps.append)
    try:
        bias = {len(tokenizer) + 1: 100}
        reply = answer(model, Conversation((Message("user", "Hi"),)), logit_bias=bias, top_logprobs=20, ignore_eos=True)
    finally:
        model.close()
    assert reply.finish.usage.prompt_tokens + reply.finish.usage.completion_tokens == 64
    assert "Tool-call format: smollm2" in steps


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (ModelSettings(family="llama"), "hermes"),
        (ModelSettings(device="abacus"), "abacus"),
        (ModelSettings(dtype="int3"), "float32"),
        (ModelSettings(context_length=10**7), "8192"),
    ],
)
def test_a_wrong_setting_is_explained(settings, message):
    with pytest.raises(LoadError, match=message):
        Model.load(SMOLLM2, settings)


def test_a_folder_that_is_not_a_chat_model_is_explained(tmp_path):
    with pytest.raises(LoadError, match="not a folder"):
        Model.load(str(tmp_path / "absent"))
    with pytest.raises(LoadError, match="tokenizer"):
        Model.load(str(tmp_path))
    load_tokenizer(SMOLLM2).save_pretrained(tmp_path)
    with pytest.raises(LoadError, match="weights"):
        Model.load(str(tmp_path))
    (tmp_path / "chat_template.jinja").unlink()
    with pytest.raises(LoadError, match="no chat template"):
        Model.load(str(tmp_path))
