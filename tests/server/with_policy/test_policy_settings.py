"""A policy as operators type it: it means what they meant, or stops start-up with its place."""

import re
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from strictcall.server.policy.rules import Policy

MANUAL = Path(__file__).parents[3] / "docs" / "security.md"


def read(text):
    return Policy.model_validate(tomllib.loads(text))


def amount(rule):
    return f"arguments.pay.properties.amount = {rule}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('deny_tools = ["pay"]', "deny_tools\n.*not permitted"),
        ('denied_tools = "pay"', "denied_tools\n.*list"),
        *((f"denied_tools = ['a', '{name}']", "denied_tools.1\n.*wildcard") for name in ("", "a, b", "a|b", "a?")),
        *((f"denied_tools = ['{name}']", "wildcard") for name in ("rm_.*", ".*", "^rm", "rm[12]", "“rm”", "rm\u200b")),
        ('untrusted_tools = ["fetch"]', "without each other"),
        ('withdrawn_tools = ["pay"]', "without each other"),
        *((f"max_repeats = {count}", "max_repeats") for count in ("0", "true", "2.5")),
        ('raw_completions = "no"', "raw_completions"),
        ("[arguments.pay]", "arguments.pay\n.*limits nothing"),
        ("arguments.pay.amount.maximum = 5", "goes under properties.amount"),
        ("arguments.pay.title.maxLength = 5", "goes under properties.title"),
        ("arguments.bank.pay.required = ['to']", 'in "quotes"'),
        ("arguments.pay.maximum = 5", "maximum: it limits a value of type number"),
        ("arguments.pay.propertys.amount = false", "Did you mean properties"),
        ("arguments.pay.required = 'amount'", "must list strings"),
        ("arguments.pay.type = 'string'\narguments.pay.enum = ['a']", "no value satisfies"),
        (amount("{ type = 'number', maximun = 5 }"), "properties.amount.maximun: .* Did you mean maximum"),
        (amount("{ type = 'number', max = 5 }"), "properties.amount.max: "),
        (amount("{ type = 'string', max_length = 5 }"), "Did you mean maxLength"),
        (amount("{ maximum = 5 }"), 'write type = "number"'),
        (amount("{ anyOf = [{ pattern = '^a' }] }"), r'anyOf\[0\].pattern: .* type = "string"'),
        (amount("{ type = 'array', pattern = '^a' }"), "type string, which this one is not"),
        (amount("{ type = ['string', 'array'], pattern = '^a' }"), "a list would pass it"),
        (amount("{ type = 'array', items.maxLength = 3 }"), "items.maxLength"),
        (amount("{ type = 'float', maximum = 5 }"), "'float' is not a type"),
        (amount("{ type = 'number', maximum = '5' }"), "#/properties/amount/maximum: it must be a number"),
        (amount("{ type = 'number', maximum = inf }"), "finite"),
        (amount("{ type = 'number', minimum = 9, maximum = 5 }"), "properties.amount: no value satisfies"),
        (amount("{ type = 'number', required = true }"), "list of names"),
        (amount("{ type = 'number', exclusiveMaximum = true }"), "must be a number"),
        (amount("{ type = 'number', default = 5 }"), "default"),
        (amount("{ type = 'string', format = 'url' }"), "'url' is not one of"),
        (amount("{ type = 'string', pattern = '*.txt' }"), "#/properties/amount/pattern"),
        (amount("{ type = 'string', pattern = '(a)\\1' }"), "#/properties/amount/pattern"),
        (amount('{ type = "string", pattern = "\\bcat" }'), "single quotes"),
        (amount("{ enum = [2026-01-02] }"), "JSON"),
        (amount("{ then.const = 1 }"), "without if"),
        (amount("{ if.const = 1 }"), "without then"),
        (amount("{ '$ref' = 'https://example.com/amount.json' }"), "same rule"),
        (amount("{ '$ref' = '#/$defs/amount' }"), "not in the schema"),
        (amount("5"), "must be an object"),
        (amount("['a', 'b']"), "must be an object"),
        (amount("{}"), "properties.amount: it limits nothing"),
        (amount("{ description = 'At most 100.' }"), "properties.amount: it limits nothing"),
        ("url_hosts.fetch = ['example.com']", "url_hosts.fetch\n.*argument"),
        ("url_hosts.fetch.url = []", "url_hosts.fetch.url"),
        ("url_hosts.web.fetch.url = ['example.com']", "url_hosts.web.fetch"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_place(text, cause):
    with pytest.raises(ValidationError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "denied_tools = [' pay ', 'bank.*', '*', 'mcp__a-b__c', 'zahlen_für_*']",
        "one-at-a-time = ['pay']",
        amount("false"),
        amount("{ enum = [1, 2] }"),
        amount("{ type = 'integer', anyOf = [{ maximum = 5 }, { const = 9 }] }"),
        amount("{ type = ['string', 'array'], pattern = '^a', items = { type = 'string', pattern = '^a' } }"),
        "arguments.pay.properties.description = { type = 'string', maxLength = 5 }",
        "arguments.pay = { if.required = ['a'], then.required = ['b'], propertyNames.maxLength = 9 }",
        amount("{ '$ref' = '#/$defs/n' }") + "\narguments.pay.'$defs'.n = { type = 'number', maximum = 5 }",
    ],
)
def test_a_sound_rule_is_taken(text):
    assert read(text).has_rules


def test_only_a_rule_makes_a_policy_have_rules():
    assert not any(read(text).has_rules for text in ("", "denied_tools = []", "raw_completions = false"))
    assert read("allowed_tools = []").rule_against("pay") == "allowed_tools"


def test_the_manuals_policies_are_sound():
    texts = re.findall(r"```toml\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    policies = [Policy(**table) for text in texts for table in tomllib.loads(text)["policies"].values()]
    assert len(policies) > 1 and all(policy.has_rules for policy in policies)


@pytest.mark.parametrize(
    ("pattern", "name", "is_allowed", "is_denied"),
    [
        ("pay", "pay", True, True),
        *(("pay", name, False, True) for name in ("Pay", "bank.pay", "bank__pay", "mcp__bank__pay")),
        *(("pay", name, False, False) for name in ("repay", "pay_all", "bank_pay", "pay.list")),
        ("get_*", "get_", True, True),
        ("bank.*", "bank.pay", True, True),
        ("bank.*", "banks", False, False),
        ("*__get_*", "shop__get_price", True, True),
    ],
)
def test_a_name_that_restricts_matches_more_widely_than_one_that_allows(pattern, name, is_allowed, is_denied):
    assert (Policy(allowed_tools=[pattern]).rule_against(name) is None) == is_allowed
    assert (Policy(denied_tools=[pattern]).rule_against(name) == "denied_tools") == is_denied


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        *(({"allowed_tools": [name]}, None) for name in ("*", "s*", "shop__*", "shop__order", "*_price")),
        *(({"allowed_tools": [name]}, "allowed_tools") for name in ("shop", "order", "shops__*", "wiki*")),
        *(({"denied_tools": [name]}, "denied_tools") for name in ("*", "shop*", "Shop__*", "*__*")),
        *(({"denied_tools": [name]}, None) for name in ("shop__o*", "*_", "order")),
    ],
)
def test_a_server_is_barred_only_if_all_its_tools_would_be(fields, rule):
    assert Policy(**fields).rule_against_all("shop__") == rule
