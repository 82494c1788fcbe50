"""Detecting a family from real chat templates."""

import pytest
from tokenizing import GRANITE, SMOLLM2, SMOLLM3, load_tokenizer

from strictcall.models.detection import Detector
from strictcall.models.template import Template

# Every other template is of another format, or of none. A template's name counts by its beginning.
KNOWN = {
    "hermes": "NousResearch-Hermes qwen2_5 Qwen-Qwen2.5 MiMo-VL qwen3_instruct_2507 qwen3_vl",
    "qwen3": "qwen3 qwen3_v2 qwen3_instruct_2507_v2 qwen3_thinking Qwen-Qwen3 Qwen-QwQ Bielik Reka-Edge",
    "granite4": "ibm-granite-granite-4",
    "smollm2": "smollm2",
    "smollm3": "smollm3 HuggingFaceTB-SmolLM3",
    "qwen3-coder": "qwen3_coder Qwen3-Coder",
    "qwen3.5": "qwen3_5 qwen3_6 qwen3_8 Qwen3.5 nemotron_3 NVIDIA-Nemotron-3 StepFun3.5 minicpmv4_7",
    "llama3-json": "llama3_1 llama3_2 meta-llama",
    "mistral-list": "mistral_7b_v0_3 mistral_nemo mistralai-Mistral-Nemo",
    "mistral-args": "mistral_large_4 mistral_medium_3_5 Mistral-Small-3.2 mistralai-Ministral unsloth-mistral-Devstral",
    "deepseek-v3": "deepseekv3 deepseek_r1_distill deepseek-ai-DeepSeek-R1",
    "deepseek-v3.1": "deepseekv3_v5 deepseekv3_v6 deepseek-ai-DeepSeek-V3.1",
    "deepseek-v3.2": "deepseek-ai-DeepSeek-V3.2",
    "deepseek-v4": "deepseek-ai-DeepSeek-V4",
    "deepseek-v4.1": "deepseekv4_1",
    "gpt-oss": "gptoss openai-gpt-oss",
    "kimi-k2": "Kimi-K2 moonshotai-Kimi-K2",
    "glm-4.5": "glm4moe GLM-4.6 laguna poolside-Laguna-XS",
    "glm-4.7": "glm4_7 glm5 GLM-4.7 Spark2.5 laguna_v3 laguna_v4 poolside-Laguna-S",
    "minimax-m1": "MiniMax-M1",
    "minimax-m2": "MiniMax-M2",
    "gemma4": "gemma4 google-gemma-4 diffusion_gemma",
    "phi4-mini": "phi4_mini",
    None: "qwen2_5_vl llama3_1_v2",  # These two say nothing of tools.
}


def expected(name):
    starts = [(start, family) for family, names in KNOWN.items() for start in names.split() if name.startswith(start)]
    return max(starts, key=lambda pair: len(pair[0]), default=("", None))[1]


def detected(tokenizer=SMOLLM2, template=None, clues="/models/current"):
    family = Detector(Template(load_tokenizer(tokenizer, template))).detect(clues).family
    return family and family.name


@pytest.mark.parametrize(("model", "family"), [(GRANITE, "granite4"), (SMOLLM2, "smollm2"), (SMOLLM3, "smollm3")])
def test_a_model_is_known_without_its_name(model, family):
    assert detected(model) == family


def test_each_template_gets_its_row_and_no_other_format_gets_one(all_templates):
    assert len(all_templates) > 200
    found = {name: detected(template=template) for name, template in all_templates.items()}
    assert found == {name: expected(name) for name in all_templates}


@pytest.mark.parametrize(
    ("clues", "family"),
    [
        ("me/SmolLM2-tuned", "smollm2"),
        ("Salesforce/xLAM-1b-fc-r", "xlam1"),
        ("Salesforce/xLAM-8x7b-r", "xlam1"),
        ("Salesforce/xLAM-2-3b-fc-r", None),
        ("gorilla-llm/gorilla-openfunctions-v2", "gorilla-v2"),
        ("Nexusflow/NexusRaven-V2-13B", "nexusraven-v2"),
        ("/models/current <human_end> <bot_end>", "nexusraven-v2"),
    ],
)
def test_the_name_counts_only_where_the_template_says_nothing_of_tools(templates, clues, family):
    assert detected(template=templates["qwen2"], clues=clues) == family
    assert detected(template=templates["olmo3_instruct"], clues=clues) is None
    assert detected(template=templates["qwen2_5"], clues=clues) == "hermes"


def test_our_format_inside_other_markers_is_unknown(templates):
    loop = "{%- for tool_call in message.tool_calls %}"
    assert loop in templates["qwen2_5"]
    assert detected(template=templates["qwen2_5"].replace(loop, "{{- '<calls>' }}" + loop)) is None


def test_a_template_that_always_raises_is_unknown():
    assert detected(template="{{ raise_exception('no') }}") is None
