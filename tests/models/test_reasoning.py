"""Reasoning in each family: the state that the prompt ends in, the effort, and the budget."""

import pytest
from native import HARBOUR_TOOLS, TIDE, forced, values
from scripted import scripted_model
from tokenizing import SMOLLM2, load_tokenizer
from turns import LAMP, Reply, answer, asking

from strictcall.models.conversation import Call, Conversation, Message, Sampling, ToolChoice
from strictcall.models.errors import GenerationError
from strictcall.models.families import FAMILIES, PastCall
from strictcall.models.model import Model
from strictcall.models.prompt import Prompter

REASONERS = [name for name, row in FAMILIES.items() if row.thinking]


@pytest.fixture
def native(all_templates, folder_of):
    return lambda name, *scripts: scripted_model(
        *scripts, tokenizer=folder_of("tiny-special"), template=all_templates[name]
    )


def calling(**options):
    return asking("Go.", *HARBOUR_TOOLS, tool_choice=ToolChoice("required"), thinking=True, **options)


def state(model, conversation):
    prompt = model._prompter.write(conversation, 99999)
    return "closed" if prompt.thinking is None else "open" if prompt.thinking_is_open else "free"


@pytest.mark.parametrize(
    ("name", "off", "on"),
    [
        ("qwen3_5_think", "closed", "open"),
        ("qwen3_coder", "closed", "closed"),
        ("deepseekv3_v5", "closed", "open"),
        ("deepseek-ai-DeepSeek-V3.2", "closed", "open"),
        ("deepseekv4_1_flash", "closed", "open"),
        ("Kimi-K2.5", "closed", "open"),
        ("glm4moe", "closed", "free"),
        ("glm4_7", "closed", "open"),
        ("MiniMax-M1", "free", "free"),
        ("MiniMax-M2", "open", "open"),
        ("gptoss", "free", "free"),
        ("gemma4_v5", "free", "free"),
        ("google-gemma-4-31B-it", "closed", "free"),
        ("Mistral-Small-3.2-24B-Instruct-2506", "closed", "free"),
    ],
)
def test_fault_10_the_state_is_read_from_the_prompts_end(native, name, off, on):
    assert [state(native(name), asking(thinking=thinking)) for thinking in (False, True)] == [off, on]


def test_gemma_reasons_on_after_a_result(native):
    messages = (Message("user", "Go."), Message("assistant", calls=(Call("f", "{}"),)), Message("tool", "ok"))
    assert state(native("gemma4_v5"), Conversation(messages, thinking=True)) == "open"


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("gptoss", "Reasoning: low|Reasoning: medium|Reasoning: low|Reasoning: medium|Reasoning: high"),
        ("mistral_medium_3_5_v2", '"none"|"high"|"high"|"high"|"high"'),
        ("mistral_large_4", '"low"|"high"|"low"|"medium"|"high"'),
        ("glm5_3", "Effort: Low|Effort: Max|Effort: Low|Effort: High|Effort: High"),
        ("qwen3_8", "</think>|to xhigh|to low|<think>|to xhigh"),
        ("deepseek-ai-DeepSeek-V4-Flash-0731", "</think>|<s><｜User|<s><｜User|<s><｜User|Reasoning Effort"),
    ],
)
def test_the_effort_becomes_the_nearest_that_the_template_has(native, name, shown):
    model = native(name)
    requests = [asking(), *(asking(thinking=True, effort=effort) for effort in (None, "low", "medium", "high"))]
    for conversation, piece in zip(requests, shown.split("|"), strict=True):
        assert piece in model.engine.tokenizer.decode(model.prepare(conversation, Sampling()).job.prompt)


@pytest.mark.parametrize("kind", ["tiny-text", "tiny-special"])
@pytest.mark.parametrize("family", REASONERS)
def test_the_budget_closes_reasoning_and_what_follows_is_constrained(folder_of, family, kind):
    row = FAMILIES[family]
    call, endless = row.write([PastCall(*TIDE)]), row.thinking.open + "x" * 500
    model = forced(family, endless, call, tokenizer=folder_of(kind), run_length=3)
    reply = answer(model, calling(thinking_budget=60))
    assert (values(reply), reply.reason, set(reply.reasoning)) == ([TIDE], "tool_calls", {"x"})

    first, second = model.engine.jobs
    added = model.engine.tokenizer.decode(second.prompt[len(first.prompt) :])
    assert added == row.thinking.open + reply.reasoning + row.thinking.pad + row.thinking.close + row.thinking.gap
    assert len(model.engine.tokenizer.encode(row.thinking.open + reply.reasoning)) == 60
    usage = reply.finish.usage
    assert (usage.prompt_tokens, usage.reasoning_tokens) == (len(first.prompt), len(second.prompt) - len(first.prompt))
    assert second.sampling.max_tokens == first.sampling.max_tokens - usage.reasoning_tokens
    assert model.engine.running == 0

    with pytest.raises(GenerationError, match="does not allow"):
        answer(forced(family, endless, "Hello.", tokenizer=folder_of(kind)), calling(thinking_budget=60))


@pytest.mark.parametrize("marker", ["<think>", "</think>"])
def test_an_answer_after_the_budget_holds_no_reasoning_marker(folder_of, marker):
    model = forced("qwen3", "<think>" + "x" * 50, f"So{marker}", tokenizer=folder_of("tiny-added"))
    with pytest.raises(GenerationError, match="does not allow"):
        answer(model, asking(thinking=True, thinking_budget=10))


def test_reasoning_within_the_budget_is_left_alone(native):
    model = native("qwen3", "<think>\nShort.\n</think>\n\nHello.")
    assert answer(model, asking(thinking=True, thinking_budget=50)) == Reply("Short.", "Hello.", reason="stop")
    assert len(model.engine.jobs) == 1


def test_a_budget_that_leaves_no_room_for_an_answer_ends_as_length(native):
    reply = answer(native("glm4_7", "x" * 50), asking(thinking=True, thinking_budget=10), max_tokens=11)
    assert reply == Reply("x" * 10, reason="length")


def test_a_budget_inside_a_character_loses_only_that_character(native):
    reply = answer(native("glm4_7", "語語語", "Done."), asking(thinking=True, thinking_budget=4))
    assert reply == Reply("語", "Done.", reason="stop")


@pytest.mark.parametrize("name", ["MiniMax-M2", "qwen3"])
def test_a_budget_of_nothing_allows_no_reasoning(native, name):
    model = native(name, "Hello.")
    assert answer(model, asking(thinking=True, thinking_budget=0)) == Reply(content="Hello.", reason="stop")
    assert state(model, asking(thinking=True, thinking_budget=0)) == "closed"


def test_a_family_forced_on_another_model_reasons_only_when_asked(folder_of):
    model = forced("kimi-k2", tokenizer=folder_of("tiny-text"))
    assert [state(model, asking(thinking=thinking)) for thinking in (False, True)] == ["closed", "free"]


def test_real_weights_stop_at_the_budget_and_then_call(smollm2):
    template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    tokenizer = load_tokenizer(SMOLLM2, template + "<|im_start|>assistant\n<think>\n")
    parts = smollm2.compiler.vocabulary, smollm2.compiler, smollm2.engine, smollm2.settings
    model = Model(SMOLLM2, Prompter(tokenizer, SMOLLM2, "qwen3"), *parts)
    choice = ToolChoice("required", parallel=False)
    reply = answer(model, asking("Light the hall.", LAMP, tool_choice=choice, thinking=True, thinking_budget=6))
    assert reply.reasoning
    assert reply.finish.usage.reasoning_tokens == 6 + len(tokenizer.encode("\n</think>\n\n"))
    assert ([name for name, _ in reply.calls], reply.reason) == (["set_lamp"], "tool_calls")
