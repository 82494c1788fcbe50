"""Families on their makers' vocabularies, where markers are control tokens, added tokens or a mix."""

import random

import jsonschema_rs
import pytest
from matching import walk
from native import HARBOUR_TOOLS, LOG, TIDE, values
from scripted import GRANITE, scripted_model
from turns import answer, asking, closed

from strictcall.models.conversation import Sampling, Tool, ToolChoice
from strictcall.models.families import PastCall
from strictcall.models.settings import ModelSettings

SHORT = Tool("f", schema=closed(a={"type": "string", "maxLength": 4}, b={"enum": [None, "霧", [1, {"c": "d"}]]}))


@pytest.mark.parametrize(
    ("kind", "template", "family", "tokens", "stop"),
    [
        (GRANITE, "qwen3_coder", None, "<tool_call> </tool_call>", "<|end_of_text|>"),
        ("sentencepiece", "mistral_7b_v0_3", None, "[TOOL_CALLS]", "</s>"),
        ("tekken", "mistral_nemo", None, "[TOOL_CALLS]", "</s>"),
        ("llama3", "llama3_1", None, "", "<|eom_id|>"),
        ("llama3", "llama3_2", "llama-pythonic", "", "<|eot_id|>"),
        ("deepseek", "deepseekv3_v5", None, "<｜tool▁calls▁begin｜> <｜tool▁sep｜>", "<｜end▁of▁sentence｜>"),
        ("deepseek", "deepseek-ai-DeepSeek-V4", None, "｜DSML｜", "<｜end▁of▁sentence｜>"),
        ("gemma", "gemma4_v5", None, '<|tool_call> <|"|> <tool_call|>', "<|tool_response>"),
    ],
)
def test_calls_on_a_real_vocabulary(all_templates, folder_of, kind, template, family, tokens, stop):
    name = kind if kind == GRANITE else folder_of(kind)
    model = scripted_model(tokenizer=name, template=all_templates[template], settings=ModelSettings(family=family))
    controls, vocabulary = model._prompter.controls, model.engine.vocabulary
    calls = [LOG, TIDE][: 1 if model.family.single else 2]
    script = controls.encode(model.family.write([PastCall(*call, n) for n, call in enumerate(calls)]))
    assert {controls.ids[token] for token in tokens.split()} <= {*script}

    model.engine.scripts = [[*script, controls.ids[stop], RuntimeError("the stop token did not end the turn")]]
    assert values(answer(model, asking("Go.", *HARBOUR_TOOLS))) == calls

    conversation = asking("Go.", SHORT, tool_choice=ToolChoice("required", parallel=False), thinking_budget=0)
    grammar, rng = model.compiler.compile(model.prepare(conversation, Sampling()).job.grammar), random.Random(0)
    for _ in range(2):
        model.engine.scripts = [[token for _, token in walk(grammar.matcher(), rng, vocabulary)]]
        ((_, arguments),) = values(answer(model, conversation))
        assert jsonschema_rs.is_valid(SHORT.schema, arguments)
