"""Counting a prompt, and completing text with no template."""

import asyncio

import pytest
from scripted import scripted_model
from turns import LAMP, asking, fold

from strictcall.models.conversation import Sampling, Tool
from strictcall.models.errors import BadRequest, PromptTooLong


def test_a_count_is_the_prepared_prompts_length():
    model, conversation = scripted_model(), asking("Lights.", LAMP)
    assert model.count_tokens(conversation) == model.prepare(conversation, Sampling()).prompt_tokens


def test_a_count_needs_neither_room_nor_a_schema_that_compiles():
    conversation = asking("word " * 500, Tool("never", schema={"not": {}}))
    assert scripted_model(context_length=100).count_tokens(conversation) > 500


@pytest.mark.parametrize("as_tokens", [False, True])
def test_text_is_completed_as_it_stands(as_tokens):
    model, text = scripted_model(" a time. <tool_call> END more"), "<|end_of_text|>Once upon"
    tokens = model.engine.tokenizer.encode(text)
    turn = model.prepare_text(tokens if as_tokens else text, Sampling(stop=("END",)))
    reply = asyncio.run(fold(turn.stream()))
    assert (reply.content, reply.reason) == (" a time. <tool_call> ", "stop")
    assert model.engine.jobs[0].prompt == tuple(tokens)


@pytest.mark.parametrize(
    ("prompt", "error"), [("", BadRequest), ([-1], BadRequest), ([10**9], BadRequest), ([5] * 100, PromptTooLong)]
)
def test_a_bad_raw_prompt_is_refused(prompt, error):
    with pytest.raises(error):
        scripted_model(context_length=100).prepare_text(prompt, Sampling())
