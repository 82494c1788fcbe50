"""Detecting a family from real chat templates."""

import pytest
from tokenizing import GRANITE, SMOLLM2, SMOLLM3, load_tokenizer

from strictcall.models.template import Template

KNOWN = {
    "hermes": {"qwen2_5", "qwen2_5_base", "qwen2_5_v2", "qwen3_instruct_2507", "qwen3_vl"},
    "qwen3": {"qwen3", "qwen3_v2", "qwen3_instruct_2507_v2", "qwen3_thinking_2507"},
    "smollm2": {"smollm2"},
    "smollm3": {"smollm3", "smollm3_v2"},
}


def detected(tokenizer=SMOLLM2, template=None, name="/models/current"):
    family = Template(load_tokenizer(tokenizer, template)).detect_family(name)
    return family and family.name


@pytest.mark.parametrize(("model", "family"), [(GRANITE, "granite4"), (SMOLLM2, "smollm2"), (SMOLLM3, "smollm3")])
def test_a_model_is_known_without_its_name(model, family):
    assert detected(model) == family


def test_no_other_format_is_taken_for_one_of_ours(templates):
    found = {}
    for name, template in templates.items():
        if family := detected(template=template):
            found.setdefault(family, set()).add(name)
    assert len(templates) > 100
    assert found == KNOWN


def test_the_name_counts_only_where_the_template_says_nothing_of_tools(templates):
    assert detected(template=templates["qwen2"]) is None
    assert detected(template=templates["qwen2"], name="me/SmolLM2-tuned") == "smollm2"
    assert detected(template=templates["qwen3_coder"], name="me/SmolLM2-tuned") is None
    assert detected(template=templates["qwen2_5"], name="me/SmolLM2-tuned") == "hermes"


def test_our_format_inside_other_markers_is_unknown(templates):
    loop = "{%- for tool_call in message.tool_calls %}"
    assert loop in templates["qwen2_5"]
    assert detected(template=templates["qwen2_5"].replace(loop, "{{- '<calls>' }}" + loop)) is None


def test_a_template_that_always_raises_is_unknown():
    assert detected(template="{{ raise_exception('no') }}") is None
