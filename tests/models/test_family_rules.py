"""A tool's rules, and tools that are called alone, in every family."""

from dataclasses import replace

import pytest
from native import HARBOUR_TOOLS, LOG, NATIVE, TIDE, forced, values
from scripted import scripted_model
from test_family_prompts import prompt_text
from test_family_turns import every_family, is_refused, written
from turns import answer, asking

from strictcall.models.call_grammar import arguments_schema
from strictcall.models.conversation import ToolChoice
from strictcall.models.errors import FailedCheck
from strictcall.models.families import FAMILIES
from strictcall.server.policy.rules import Policy
from strictcall.server.policy.ruling import ALONE, apply

POLICY = Policy(
    arguments={"get_tide": {"properties": {"days": {"type": "integer", "maximum": 73}, "note": {"const": 1}}}},
    url_hosts={"get_tide": {"harbour": ["tides.example"]}},
    one_at_a_time=["save_log"],
)
RULED = apply(POLICY, asking("Go.", *HARBOUR_TOOLS, tool_choice=ToolChoice("required"))).conversation
HERE = {"days": 73, "harbour": "https://tides.example/a"}
DEPTH = ("convert_depth", {"metres": 3, "unit": "ft"})


@pytest.fixture
def playing(folder_of):
    return lambda family, *calls: forced(family, written(family, *calls), tokenizer=folder_of("tiny-special"))


@every_family
def test_rules_hold_in_every_encoding(playing, family):
    assert values(answer(playing(family, ("get_tide", HERE)), RULED)) == [("get_tide", HERE)]
    for wrong in ({"days": 74}, {"harbour": "https://tides.example.net"}, {"note": 1}):
        assert is_refused(playing(family, ("get_tide", HERE | wrong)), RULED)


@every_family
def test_a_tool_that_is_called_alone_shares_no_turn_but_others_still_do(playing, family):
    assert values(answer(playing(family, LOG), RULED)) == [LOG]
    if not FAMILIES[family].single:
        assert values(answer(playing(family, DEPTH, DEPTH), RULED)) == [DEPTH, DEPTH]
        assert is_refused(playing(family, LOG, DEPTH), RULED) and is_refused(playing(family, LOG, LOG), RULED)
        reply = answer(playing(family, DEPTH, LOG, DEPTH), RULED)  # The turn ends where that call would begin.
        assert (values(reply), reply.cut_call, reply.content, reply.reason) == ([DEPTH], None, "", "tool_calls")


@pytest.mark.parametrize("name", [*NATIVE, *(f"--{family}" for family in FAMILIES)])
def test_the_model_is_told_each_rule(all_templates, folder_of, name):
    options = {"tokenizer": folder_of("tiny-special"), "context_length": 99999}
    is_forced = name.startswith("--")
    model = forced(name[2:], **options) if is_forced else scripted_model(template=all_templates[name], **options)
    text = prompt_text(model, RULED)
    assert [word for word in ("maximum", "73", "https://tides.example", ALONE) if word not in text] == []


def test_the_final_check_covers_the_rules(playing, monkeypatch):
    def without_rules(tool, encoding):
        return arguments_schema(replace(tool, rules=()), encoding)

    monkeypatch.setattr("strictcall.models.turn_grammar.arguments_schema", without_rules)
    model = playing("hermes", TIDE)
    with pytest.raises(FailedCheck):
        answer(model, RULED)
    assert model.failed_checks == 1
