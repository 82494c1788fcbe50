"""For tests of every family: the templates that write each one, and calls whose values are awkward to spell."""

import json

from scripted import scripted_model
from turns import closed

from strictcall.models.conversation import Tool
from strictcall.models.settings import ModelSettings

TEMPLATES = {
    "hermes": ["qwen2_5", "NousResearch-Hermes-3-Llama-3.1-8B-tool_use"],
    "qwen3": ["qwen3"],
    "granite4": ["ibm-granite-granite-4.0"],
    "qwen3-coder": ["qwen3_coder"],
    "qwen3.5": ["qwen3_5_think", "qwen3_6"],
    "llama3-json": ["llama3_1", "llama3_2", "meta-llama-Llama-3.3-70B-Instruct"],
    "mistral-list": ["mistral_7b_v0_3", "mistral_nemo"],
    "mistral-args": ["mistral_medium_3_5_v2", "Mistral-Small-3.2-24B-Instruct-2506"],
    "deepseek-v3": ["deepseekv3_v4"],
    "deepseek-v3.1": ["deepseekv3_v5"],
    "deepseek-v3.2": ["deepseek-ai-DeepSeek-V3.2"],
    "deepseek-v4": ["deepseek-ai-DeepSeek-V4"],
    "deepseek-v4.1": ["deepseekv4_1_flash"],
    "gpt-oss": ["gptoss"],
    "kimi-k2": ["moonshotai-Kimi-K2", "Kimi-K2.5"],
    "glm-4.5": ["glm4moe"],
    "glm-4.7": ["glm4_7"],
    "minimax-m1": ["MiniMax-M1"],
    "minimax-m2": ["MiniMax-M2"],
    "gemma4": ["gemma4_v5"],
}
NATIVE = [name for names in TEMPLATES.values() for name in names]
PLAIN = "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}{{ '<s>' * add_generation_prompt }}"

STRING, INTEGER, NUMBER, BOOLEAN = ({"type": kind} for kind in ("string", "integer", "number", "boolean"))
_LOG = {
    "boat": closed(crew=INTEGER, insured=BOOLEAN, name=STRING),
    "depth": NUMBER,
    "draft": BOOLEAN,
    "parent": {"type": ["integer", "null"]},
    "tags": {"type": "array", "items": STRING},
    "text": STRING,
}
HARBOUR_TOOLS = (
    Tool("get_tide", "Tides.", closed(days=INTEGER, harbour=STRING) | {"required": ["harbour"]}),
    Tool("convert_depth", "Depths.", closed(metres=NUMBER, unit=STRING)),
    Tool("list_harbours", "Harbours."),
    Tool("save_log", "The log.", closed(**_LOG) | {"required": ["text"]}),
)
TIDE = ("get_tide", {"days": 2, "harbour": "42"})
LOG = (
    "save_log",
    {
        "boat": {"crew": 3, "insured": True, "name": "Søl's"},
        "depth": -0.5,
        "draft": False,
        "parent": None,
        "tags": ["null", "a, b"],
        "text": 'Día 2: "fog" \\ 1 < 2 [x]\n\n霧 🦩',
    },
)


def forced(family, *scripts, tokenizer, template=PLAIN, **options):
    return scripted_model(
        *scripts, tokenizer=tokenizer, template=template, settings=ModelSettings(family=family), **options
    )


def values(reply):
    return [(name, json.loads(arguments)) for name, arguments in reply.calls]
