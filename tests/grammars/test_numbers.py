import json
import math
import random
from fractions import Fraction

import jsonschema_rs
import pytest

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages.numbers import NumberRule, number_strings

INTEGER = NumberRule(multiple_of=(1,))
EDGES = [0, 0, 1, 10, 100, 0.1, 0.5, 2**31, 2**53, 2**63 - 1, 2**64, 2.0**60, 1e23, 10**23, 1e30, 1e-30, 1e-5, 3.4e38]
EXTREMES = [1e308, 1.7976931348623157e308, 1.5e308, 5e-324, 1e-300, 1e150, 10**400]
STEPS = [1, 1, 1, 2, 3, 7, 10, 16, 60, 3600, 10**6, 3.0, 0.1, 0.01, 0.5, 0.25, 2.5, 1.5, 0.03, 1e-8, 2.5e-7]
SYMBOLS = "0123456789+--....eE"  # Repeats are weights.


def fraction(number):
    return Fraction(repr(number))


def holds(rule, value):
    """The rule in plain arithmetic."""
    low = -math.inf if rule.low is None else fraction(rule.low)
    high = math.inf if rule.high is None else fraction(rule.high)
    return (
        (low < value or (low == value and not rule.low_open))
        and (value < high or (value == high and not rule.high_open))
        and all(value % fraction(step) == 0 for step in rule.multiple_of)
        and all(value % fraction(step) != 0 for step in rule.not_multiple_of)
        and value not in map(fraction, rule.excluded)
    )


def validator(rule):
    parts = [{"type": "number"}, *({"multipleOf": step} for step in rule.multiple_of)]
    parts += [{"not": {"multipleOf": step}} for step in rule.not_multiple_of]
    parts += [{"not": {"const": number}} for number in rule.excluded]
    if rule.low is not None:
        parts.append({"exclusiveMinimum" if rule.low_open else "minimum": rule.low})
    if rule.high is not None:
        parts.append({"exclusiveMaximum" if rule.high_open else "maximum": rule.high})
    return jsonschema_rs.Draft202012Validator({"allOf": parts})


def some_number(rng):
    digits = rng.randrange(10 ** rng.randint(1, 5))
    choices = [rng.choice(EDGES), digits, float(f"{digits}e{rng.randint(-9, 2)}"), rng.uniform(0, 20)]
    return rng.choice([1, 1, -1]) * rng.choice(EXTREMES if rng.random() < 0.02 else choices)


def some_rule(rng):
    low, high = sorted([some_number(rng), some_number(rng)])
    return NumberRule(
        rng.choice([low, None]),
        rng.random() < 0.5,
        rng.choice([high, None]),
        rng.random() < 0.5,
        tuple(rng.sample(STEPS, rng.choice([0, 0, 0, 1, 1, 2]))),
        tuple(rng.sample(STEPS, rng.choice([0, 0, 0, 1]))),
        tuple(some_number(rng) for _ in range(rng.choice([0, 0, 0, 1, 2]))),
    )


def cases(seed, count=120):
    rng = random.Random(seed)
    for _ in range(count):
        rule, plain = some_rule(rng), rng.random() < 0.3
        try:
            yield rng, rule, plain, number_strings(rule, plain)
        except TooLarge:
            assert len(rule.multiple_of + rule.not_multiple_of) > 1


def walk(rng, strings):
    """The accepted prefixes of a random path. Favouring the lowest or highest digit hugs the bounds."""
    language, text, state = strings.language, "", 0
    columns = {symbol: language.classes[sum(cut <= ord(symbol) for cut in language.cuts) - 1] for symbol in SYMBOLS}
    habit, loyalty = rng.choice([min, max]), rng.choice([0, 0.7, 0.97])
    while len(text) < strings.max_length:
        allowed = [symbol for symbol in SYMBOLS if language.moves[state, columns[symbol]] >= 0]
        if not allowed:
            return
        digits = [symbol for symbol in allowed if symbol.isdigit()]
        symbol = habit(digits) if digits and rng.random() < loyalty else rng.choice(allowed)
        text, state = text + symbol, language.moves[state, columns[symbol]]
        if language.accepting[state]:
            yield text


def neighbours(rule):
    """Spellings on and a hair beside each number of the rule."""
    for number in (rule.low, rule.high, *rule.multiple_of, *rule.not_multiple_of, *rule.excluded):
        if number is not None and abs(number) < 1e40:
            yield from (repr(number), f"{number:.20e}", f"{number:.16e}", f"{int(number)}.0")
            yield from (str(base + off) for base in (int(number), int(fraction(number))) for off in (-1, 0, 1))
            for places in (14, 15, 16, 17, 22):
                for scaled in (int(fraction(number) * 10**places) + off for off in (-1, 1)):
                    yield f"{'-' * (scaled < 0)}{abs(scaled) // 10**places}.{abs(scaled) % 10**places:0{places}}"


@pytest.mark.parametrize("seed", range(3))
def test_every_spelling_is_valid_in_both_readings(seed):
    checked = 0
    for rng, rule, _, strings in cases(seed):
        judge = validator(rule)
        walked = [text for _ in range(12) for text in walk(rng, strings)]
        for text in [*rng.sample(walked, min(len(walked), 120)), *filter(strings.matches, neighbours(rule))]:
            parsed = json.loads(text)
            assert holds(rule, Fraction(text)), (rule, text)
            assert abs(parsed) != math.inf and rule.accepts(parsed), (rule, text)
            assert judge.is_valid(parsed), (rule, text)
            checked += 1
    assert checked > 5000


@pytest.mark.parametrize("seed", range(3))
def test_ordinary_spellings_of_valid_values_are_allowed(seed):
    checked = 0
    for rng, rule, plain, strings in cases(seed):
        stepped = rule.multiple_of or rule.not_multiple_of
        whole = any(fraction(step).denominator == 1 for step in rule.multiple_of)
        values = [some_number(rng) for _ in range(30)] + [rng.randint(-200, 200) for _ in range(20)]
        values += [float(fraction(step) * rng.randint(-999, 999)) for step in rule.multiple_of * 20]
        for bound in (rule.low, rule.high, *rule.excluded):
            if bound is not None and abs(bound) < 2**53:
                values += [bound, int(bound) - 1, int(bound) + 1]
                if bound and not stepped:
                    values += [math.nextafter(bound, -math.inf), math.nextafter(bound, math.inf)]
        for value in values:
            assert rule.accepts(value) == holds(rule, fraction(value)), (rule, value)
            if not rule.accepts(value) or (value and not 1e-300 < abs(value) < 2**53):
                continue
            texts = [repr(value)]
            if plain and rule.multiple_of and value == int(value):
                texts = [str(int(value))]
            elif not stepped:
                texts += [repr(float(value)), repr(value).replace("e-0", "e-")]
            elif isinstance(value, float) and (abs(value) > 1e6 or (rule.not_multiple_of and abs(value) < 1e-4)):
                continue  # Past the digits that a double keeps, or an exponent that is not tracked.
            elif whole:
                texts.append(repr(float(value)) if abs(value) < 1e6 else repr(value))
            assert all(map(strings.matches, texts)), (rule, texts)
            checked += 1
    assert checked > 1000


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        (
            NumberRule(),
            f"0 -0 -0.0 2.50 1e-05 1e+20 1.5e-7 1E5 12e3 0e0 1e300 -{'9' * 40}.{'9' * 20}",
            f"- 01 1. .5 +1 1e 1e+ 1e1.0 1.2.3 1e999 99e307 {'9' * 65}",
        ),
        (INTEGER, f"5 -5 5.0 5.000 1e+20 15e3 {'9' * 40}", "5.5 1e-1 5.00000000000000000001"),
        (NumberRule(0), "0 -0.0 0.5 1e-05", "-1 -0.1 -1e-300"),
        (NumberRule(0, True), "1e-300 0.00000000000000000001", "0 0.0 0e5 -0.0 1e-400"),
        (NumberRule(-1, False, 1, True), "-0.5 -1 -1.0 0.9999999999999999 9e-1", "1 1.0 1e0 0.99999999999999999999"),
        (NumberRule(high=1e-30), f"1e-30 0.{'0' * 29}1 -5", "1.1e-30 1e-29 0.1"),
        (NumberRule(1e308), f"1e308 1.7976931348623157e+308 2{'0' * 308}", f"1.8e308 1e309 2{'0' * 308}.0"),
        (NumberRule(5e-324, False, 1.7e308), "5e-324 1.7e308", f"0 1.71e308 2{'0' * 308}"),
        (NumberRule(0, True, 1e-320), "5e-324 1e-320", "2e-324 0"),
        (NumberRule(-(2**63), False, 2**63 - 1), f"{2**63 - 1} {-(2**63)} 9e18", f"{2**63} {2**63 - 1}.0"),
        (NumberRule(not_multiple_of=(1,)), "0.5 1e-05 0.30000000000000004", "1 1.0 1e0 1.00000000000000000001"),
        (NumberRule(excluded=(0.1, 3)), "0.2 4 0.10000000000000002", "0.1 0.10 1e-1 3.0 0.10000000000000000001"),
        (NumberRule(multiple_of=(0.01,)), "19.99 -0.07 2.500 1e-2 1e+20", "0.001 1.5e-2"),
        (NumberRule(multiple_of=(1e-8,)), "1e-08 1.5e-7 0.00000001", "1.5e-8 1e-9"),
        (NumberRule(multiple_of=(2.5,)), f"7.5 0 -10 {10**30 + 5}", f"2 7.6 {10**30 + 2}.5"),
        (NumberRule(multiple_of=(86400000,)), "0 86400000 172800000.0", "864 8640000 86400001"),
    ],
)
def test_spellings(rule, good, bad):
    strings = number_strings(rule, False)
    assert [text for text in good.split() if not strings.matches(text)] == []
    assert [text for text in bad.split() if strings.matches(text)] == []


def test_plain_integers_only_bind_rules_for_integers():
    assert [number_strings(INTEGER, True).matches(text) for text in ("-5", "5.0", "5e0")] == [True, False, False]
    assert not number_strings(NumberRule(multiple_of=(0.4, 0.5)), True).matches("2.0")
    assert number_strings(NumberRule(), True).matches("5.0")


@pytest.mark.parametrize(
    "rule",
    [
        NumberRule(2, False, 1),
        NumberRule(1, True, 1),
        NumberRule(0.2, False, 0.8) & INTEGER,
        NumberRule(1, False, 2, excluded=(1, 2)) & INTEGER,
        NumberRule(multiple_of=(4,), not_multiple_of=(2,)),
    ],
)
def test_a_rule_that_nothing_satisfies_has_no_spelling(rule):
    assert number_strings(rule, False).language.is_empty


def test_common_rules_stay_small():
    assert len(number_strings(INTEGER, True).language.moves) <= 4
    for rule in (NumberRule(), INTEGER, NumberRule(0)):
        assert len(number_strings(rule, False).language.moves) <= 30
    assert number_strings(NumberRule(-EXTREMES[1], False, EXTREMES[1]), False) == number_strings(NumberRule(), False)


@pytest.mark.parametrize(
    "rule",
    [
        NumberRule(multiple_of=(0.123456789,)),
        NumberRule(multiple_of=(97,), not_multiple_of=(89,)),
        NumberRule(excluded=tuple(range(1000))),
        NumberRule(10**2000),
    ],
)
def test_past_the_limits(rule):
    with pytest.raises(TooLarge):
        number_strings(rule, False)


def test_equal_integers_and_doubles_do_not_share_a_cache_entry():
    assert number_strings(NumberRule(2**60), True).matches(str(2**60))
    assert not number_strings(NumberRule(2.0**60), True).matches(str(2**60))


def test_a_conjunction_accepts_what_both_rules_accept():
    rng = random.Random(0)
    for _ in range(500):
        first, second = some_rule(rng), some_rule(rng)
        second = rng.choice([second, second._replace(low=first.low, high=first.high)])
        for value in (some_number(rng), first.low or 0, first.high or 0, second.low or 0, second.high or 0):
            assert (first & second).accepts(value) == (first.accepts(value) and second.accepts(value))
