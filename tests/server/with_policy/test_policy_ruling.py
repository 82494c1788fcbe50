"""What a policy makes of a conversation."""

from dataclasses import replace

import pytest
from serving import closed

from strictcall.models.conversation import Call, Conversation, Message, Tool, ToolChoice
from strictcall.server.policy.rules import Policy
from strictcall.server.policy.ruling import Forbidden, apply

STRING, USER = {"type": "string"}, Message("user", "Go.")
PAY, FETCH = Tool("pay", "Pay.", closed(amount={"type": "number"})), Tool("fetch", "Fetch.", closed(url=STRING))
TOOLS = (PAY, FETCH, Tool("clock"))
SMALL = {"properties": {"amount": {"type": "number", "maximum": 100}}}


def offered(policy, *messages, tools=TOOLS):
    given = apply(Policy(**policy), Conversation((USER, *messages), tools)).conversation
    assert [tool.name for tool in given.tools] == [tool.name for tool in tools]
    return [tool.name for tool in given.tools if given.tool_choice.allows(tool)]


def called(**ids):
    return Message("assistant", calls=tuple(Call(name, "{}", id) for name, id in ids.items()))


def result(id="", text="Done."):
    return Message("tool", text, call_id=id)


def test_an_empty_policy_changes_nothing():
    conversation = Conversation((USER,), TOOLS)
    assert apply(Policy(), conversation).conversation is conversation


def test_a_policy_never_widens_the_tool_choice():
    for choice, left in ((ToolChoice("none"), []), (ToolChoice("required", ("pay", "clock")), ["clock"])):
        given = apply(Policy(denied_tools=["pay"]), Conversation((USER,), TOOLS, choice)).conversation
        assert [tool.name for tool in TOOLS if given.tool_choice.allows(tool)] == left
        assert given.tool_choice.mode == choice.mode


def test_every_rule_that_matches_holds_and_is_told_where_it_bears():
    even = {"properties": {"amount": {"type": "integer", "multipleOf": 2}}, "description": "Even amounts only."}
    policy = Policy(arguments={"*": SMALL, "pay": even}, url_hosts={"*": {"url": ["a.example"]}}, one_at_a_time=["pay"])
    ruling = apply(policy, Conversation((USER,), TOOLS))
    pay, fetch, clock = ruling.conversation.tools
    assert (pay.schema, pay.rules[:2], pay.alone, fetch.alone) == (PAY.schema, (SMALL, even), True, False)
    assert '"maximum": 100' in pay.description and "Even amounts" in pay.description
    assert "multipleOf" not in pay.description and "a.example" not in pay.description
    assert "https://a.example" in fetch.description and "^" not in fetch.description and clock.description == ""
    assert [ruling.rules_of(tool.name) for tool in TOOLS] == [("arguments", "one_at_a_time"), ("url_hosts",), ()]


@pytest.mark.parametrize(
    "policy",
    [
        {"arguments": {"pay": {"properties": {"amount": STRING}}}},
        {"arguments": {"p*": {"required": ["reason"]}}},
        {"arguments": {"pay": {"properties": {"amout": {"const": 1}}}}},
        {"arguments": {"pay": {"properties": {"amout": {"const": 1}}, "required": ["amount"]}}},
        {"arguments": {"pay": SMALL, "p*": {"properties": {"amount": {"const": 500}}}}},
        {"url_hosts": {"pay": {"url": ["a.example"]}}},
    ],
)
def test_a_tool_that_a_rule_does_not_fit_is_withheld_and_the_operator_is_told(policy, caplog):
    assert offered(policy) == ["fetch", "clock"] and "'pay' is withheld" in caplog.text
    with pytest.raises(Forbidden) as error:
        apply(Policy(**policy), Conversation((USER,), TOOLS, ToolChoice("required", ("pay",))))
    assert (error.value.status, error.value.rule, error.value.tool) == (403, *policy, "pay")


def test_the_operator_is_told_of_an_argument_that_the_tool_lacks(caplog):
    assert "fetch" in offered({"url_hosts": {"fetch": {"url": ["a.example"], "miror": ["a.example"]}}})
    assert "only partly held" in caplog.text and "['miror']" in caplog.text


def test_a_rule_against_an_argument_that_the_tool_lacks_is_met():
    assert offered({"arguments": {"pay": {"properties": {"secretly": False}}}}) == ["pay", "fetch", "clock"]


@pytest.mark.parametrize(
    ("history", "is_withdrawn"),
    [
        ([called(clock="1"), result("1")], False),
        ([called(fetch="1"), result("1")], True),
        ([called(fetch="1"), result("1"), Message("assistant", "Read."), USER], True),
        ([called(fetch="1", clock="2"), result("2")], False),
        ([called(fetch="1", clock="2"), result("2"), USER, result("1")], True),
        ([called(clock="1", pay="2"), result("2"), USER, result("1")], False),
        ([called(clock="1"), result("1"), called(fetch="1"), result("1")], True),
        ([called(clock="1", fetch="1"), result("1")], True),
        ([called(clock="", pay=""), result(), result()], False),
        ([called(clock="", fetch=""), result()], True),
        ([called(clock="1", pay="2"), result(), result()], False),
        ([called(clock="1", fetch="2"), result()], True),
        ([called(clock=""), result("1")], False),
        ([called(fetch=""), result("1")], True),
        ([called(clock="1"), result("2")], True),
        ([called(clock="1"), result("1"), result("1")], True),
        ([called(clock=""), result(), result()], True),
        ([result("1")], True),
        ([result("1"), called(clock="1")], True),
    ],
)
def test_a_result_is_untrusted_unless_it_surely_answers_a_trusted_call(history, is_withdrawn):
    names = offered({"untrusted_tools": ["fetch"], "withdrawn_tools": ["pay"]}, *history)
    assert names == ["pay", "fetch", "clock"][is_withdrawn:]


def test_a_withdrawn_tool_shares_a_turn_unless_an_untrusted_one_could():
    policy = Policy(untrusted_tools=["fetch"], withdrawn_tools=["pay"])
    for tools, alone in ((TOOLS, [True, False, False]), (TOOLS[::2], [False, False])):
        assert [tool.alone for tool in apply(policy, Conversation((USER,), tools)).conversation.tools] == alone


def poll(arguments='{"a": 1, "b": 2}', text="Busy."):
    return [Message("assistant", calls=(Call("clock", arguments),)), result(text=text)]


@pytest.mark.parametrize(
    ("policy", "history", "must_answer"),
    [
        ({"denied_tools": ["other"]}, poll() * 50, False),
        ({"max_repeats": 3}, poll() * 2, False),
        ({"max_repeats": 3}, poll() * 3, True),
        ({"max_repeats": 3}, [*poll(), *poll('{"b":2,"a":1.0}'), *poll("{}"), *poll()], True),
        ({"max_repeats": 3}, [*poll() * 2, *poll('{"a": true, "b": 2}'), *poll('{"a": 1.5, "b": 2}')], False),
        ({"max_repeats": 3}, poll("cut {") * 3, True),
        ({"max_repeats": 3}, [*poll() * 2, *poll(text="Ready.")], False),
        ({"max_repeats": 3}, [*poll() * 3, USER, *poll()], False),
        ({"max_repeats": 3}, [*poll() * 2, Message("system", "Mind the time."), *poll()], True),
        ({"max_tool_turns": 2}, [called(pay="1", clock="2"), result("1"), result("2")], False),
        ({"max_tool_turns": 2}, [called(pay="1"), called(clock="2"), result("1"), result("2")], False),
        ({"max_tool_turns": 2}, [*poll(), *poll("{}")], True),
        ({"max_tool_turns": 2}, [*poll() * 2, USER], False),
    ],
)
def test_the_loop_breaker_counts_since_the_user_last_spoke(policy, history, must_answer):
    assert (offered(policy, *history) == []) == must_answer
    if must_answer:
        with pytest.raises(Forbidden, match=next(iter(policy))):
            apply(Policy(**policy), Conversation((USER, *history), TOOLS, ToolChoice("required")))


def test_what_is_known_of_one_schema_is_not_taken_for_another():
    policy = Policy(arguments={"pay": SMALL})
    for schema, is_offered in ((PAY.schema, True), (closed(amount=STRING), False), (PAY.schema, True)):
        given = apply(policy, Conversation((USER,), (replace(PAY, schema=schema),))).conversation
        assert given.tool_choice.allows(PAY) == is_offered


def test_rules_still_hold_once_the_work_of_fitting_them_has_run_out():
    policy = Policy(arguments={"pay": {"properties": {"amout": {"const": 1}}}})
    conversation = Conversation((USER,), (PAY,))
    [pay] = (given := apply(policy, conversation, max_work=100).conversation).tools
    assert given.tool_choice.allows(pay) and pay.rules == (policy.arguments["pay"],)
    assert not apply(policy, conversation).conversation.tool_choice.allows(pay)
