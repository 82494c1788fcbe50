import itertools
import random
import time

import jsonschema_rs
import pytest
import regress
from language_samples import mutated, parts_of, shared_cases, walk

from strictcall.grammars.errors import TooLarge, Unenforceable
from strictcall.grammars.languages.patterns import pattern_strings, portable_pattern, warm_up

MEANINGS = [  # A pattern, strings that it accepts, and strings that it rejects.
    ("", ["", "a"], []),
    ("b+", ["abc"], ["ac"]),
    ("^a$", ["a"], ["a\n", "\na"]),
    ("^.$", ["😀", "\x85"], ["\n", "\r", "\u2028", "ab"]),
    (r"^\s\d\w$", ["\ufeff1_"], ["\x851a", " ٣a", " 1é"]),
    (r"a\b", ["aé", "a"], ["ab"]),
    ("^[^][]?$", ["\n"], ["", "ab"]),
    ("^[[a&&b~~]$", ["[", "&", "~"], ["c"]),
    ("^[[:alpha:]]$", ["a]"], ["b"]),
    (r"^[\w-.]\-\_\@\y$", ["--_@y", ".-_@y"], [",-_@y"]),
    (r"^[a-c-e\b\]\\]$", ["-", "e", "\b", "]", "\\"], ["d"]),
    ("^{a}]x{1$", ["{a}]x{1"], ["a"]),
    (r"^\cJ\0\x41\u0042\u{43}\x{44}\U00000045[\101]$", ["\n\0ABCDEA"], [""]),
    (r"^[\uD83D\uDE00-\uD83D\uDE4F]$", ["😀", "🙏"], ["a"]),
    (r"\ud83d", [], ["😀"]),
    (r"^\p{Lu}\P{L}\p{Script=Greek}\p{Emoji}\pN\p{L&}$", ["É1α😀٣a"], ["é1α😀٣a", "É1a😀٣a"]),
    (r"^\p{Alnum}$", ["a"], ["é"]),
    (r"\A(?P<a>x)(?<b>y)\Z", ["xy"], ["xy\n"]),
    ("(?i)^sk[^é]$", ["SKa", "ſ\u212aa"], ["skÉ"]),
    ("^(?i:a(?-i:b))c(?s:.)$", ["Abc\n"], ["ABc\n", "AbC\n"]),
    ("(?m)^b$", ["a\nb\nc"], ["ab"]),
    ("^(?:(?!ab).)*$", ["ba"], ["cab"]),
    (r"^(?=.*\d)(?=.*[a-z])(?!.*\s).{4,}$", ["ab1c"], ["abcd", "a1", "a 1b"]),
    (r"(?<![a-z]+-)1(?<=^.{0,3})", ["-1", "ab1"], ["a-1", "abc1"]),
    ("(?=a)*b(?!c)+", ["b"], ["bc"]),
    ("a.{0,200}b$", ["aa" + "x" * 200 + "b"], ["a" + "x" * 201 + "b"]),
]


def final_check(pattern):
    return jsonschema_rs.validator_for({"pattern": portable_pattern(pattern)}).is_valid


@pytest.mark.parametrize(("pattern", "accepted", "rejected"), MEANINGS)
def test_meaning(pattern, accepted, rejected):
    for matches in (pattern_strings(pattern).matches, final_check(pattern)):
        assert [text for text in accepted + rejected if matches(text)] == accepted


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        *((pattern, "backreference") for pattern in (r"(a)\1", r"(?<n>a)\k<n>", "(?P<n>a)(?P=n)")),
        *((pattern, "unclosed") for pattern in ("(a", "[a", "[", "[^", r"[a\]")),
        *((pattern, "nothing to repeat") for pattern in ("*a", "a**", "a++", "(|?)", "^*", "a{1}{2}")),
        *((pattern, "out of order") for pattern in ("[z-a]", "a{2,1}")),
        *((pattern, "escape") for pattern in (r"\h", r"\Qa\E", r"\u12", r"\p", r"\u{110000}")),
        *((pattern, "kind of group") for pattern in ("(?>a)", "(?x)a", "(?#a)", "(?)", "(?")),
        *((pattern, "property") for pattern in (r"\p{Nothing}", r"\p{L|.}", r"\p{inf}", r"\p{a=b=c}")),
        ("a)", "unmatched"),
        ("a\\", "backslash"),
        ("a{,3}", "write '{0,3}'"),
        ("a(?i)b", "must start"),
    ],
)
def test_refusals_give_the_reason(pattern, reason):
    with pytest.raises(Unenforceable) as refusal:
        pattern_strings(pattern)
    assert reason in str(refusal.value)


@pytest.mark.parametrize(
    ("pattern", "states", "least", "most"),
    [
        ("^[a-z0-9-]{1,255}$", 1, 1, 255),
        ("^[a-z][a-z0-9]{0,62}$", 2, 1, 63),
        ("^.{0,4000000}$", 1, 0, 4_000_000),
        ("^(0x[0-9a-f]{64})$", 3, 66, 66),
        ("^(ab|cd)x{20,}$", 4, 22, None),
        ("^[a-z]([a-z-]{0,61}[a-z])?$", 3, 1, 63),
        ("^(?=.{1,253}$)[a-z]+$", 2, 1, 253),
        ("^a{2,4}$", 5, 0, None),
        ("^a{1,20}b?$", 22, 0, None),
        ("^a{20}", 21, 0, None),
    ],
)
def test_a_lone_count_becomes_lengths(pattern, states, least, most):
    strings = pattern_strings(pattern)
    assert (len(strings.language.moves), strings.min_length, strings.max_length) == (states, least, most)


LARGE = {
    "length": "a" * 100_000,
    "nesting": "(" * 5000 + ")" * 5000,
    "digits": "a{" + "9" * 5000 + "}",
    "counts": "((a{999}){999}){999}",
    "optional nothing": "(){0,2000000000}",
    "many counts": "|".join(["a{0,90000}"] * 1000),
    "dropped counts": "(a{0,90000}){0}" * 3000 + "a{999999}",
    "subsets": "a.{40}$",
    "large subsets": "(a?){20000}b{20000}",
    "promises": "^(a(?=.{30}b)|.)+$",
    "assertions": "".join(f"(?!{index}a)" for index in range(4000)),
    "large assertions": "".join(f"(?!a{{0,9000{index % 10}}}{index})" for index in range(2000)),
    "leading assertions": "^" + "".join(f"(?=.*{letter})" for letter in "abcdefghijklmnopqrstuvwxyz"),
    "alphabet": "".join(map(chr, range(0x4E00, 0x9000))),
    "classes": "".join(rf"[\p{{L}}{index}]" for index in range(3000)),
    "one class": "[" + "".join(rf"\p{{L}}-{chr(0x4E00 + index)}" for index in range(7000)) + "]a{999999}",
    "cases": "(?i)" + "".join(f"[\0-{chr(0x4E00 + index)}]" for index in range(9000)),
}


@pytest.mark.parametrize("name", LARGE)
def test_work_past_the_limits_is_refused_quickly(name):
    warm_up()
    start = time.process_time()
    with pytest.raises(TooLarge):
        pattern_strings(LARGE[name])
    assert time.process_time() - start < 1


def test_any_text_is_compiled_or_refused():
    rng, compiled = random.Random(4), 0
    pieces = [*"\\\\[]^$(){}?*+|-,:=!<>.019abcikpuxLP\ud800\n", "(?", r"\p{", r"\u{", r"\ud83d", "{1,"]
    for _ in range(20_000):
        pattern = "".join(rng.choices(pieces, k=rng.randint(1, 7)))
        try:
            strings = pattern_strings(pattern)
        except Unenforceable:
            continue
        compiled += 1
        assert strings == pattern_strings(portable_pattern(pattern)) or "{" in pattern, pattern
    assert compiled > 2000


def random_pattern(rng, depth, empty_loops):
    items = []
    for _ in range(rng.randint(0, 4)):
        kind = rng.random()
        if kind < 0.15:
            items.append(rng.choice(("^", "$", r"\b", r"\B", "|", "|")))
        elif kind < 0.3 and depth:
            items.append(rng.choice(("(?=", "(?!", "(?<=", "(?<!")) + random_pattern(rng, depth - 1, empty_loops) + ")")
        else:
            atom = rng.choice(("a", "a", "b", "-", ".", "[ab]", "[^a]", r"\w", r"\W", "😀"))
            if kind < 0.5 and depth:
                atom = f"(?:(?:{random_pattern(rng, depth - 1, empty_loops)}){'' if empty_loops else atom})"
            items.append(
                atom + rng.choice(("", "", "", "", "*", "+", "?", "*?", "{2}", "{0,3}", "{1,2}", "{2,}", "{0}"))
            )
    return "".join(items)


@pytest.mark.parametrize("empty_loops", [False, True])
def test_random_patterns_agree_with_other_engines(empty_loops):
    rng = random.Random(5)
    texts = ["".join(letters) for length in range(4) for letters in itertools.product("ab-😀\n", repeat=length)]
    texts += ["".join(rng.choices("aab-", k=rng.randint(4, 8))) for _ in range(60)]
    for _ in range(1000):
        pattern = rng.choice(("{}", "^{}", "^(?:{})$")).format(random_pattern(rng, 2, empty_loops))
        accepted = list(filter(pattern_strings(pattern).matches, texts))
        assert accepted == list(filter(final_check(pattern), texts)), pattern
        if not empty_loops:  # On nested loops that can match nothing, regress may run out of memory.
            assert accepted == list(filter(regress.Regex(pattern, "u").find, texts)), pattern


def test_random_counts_agree_with_an_ecma_engine():
    rng = random.Random(6)
    parts = ["a", "b?", "(a|b)", "(a|bb)", "a{2}", "a{17}", "a{17,}", "[ab]{0,18}", "a{1,18}"]
    parts += ["([ab]{0,17}b)?", "(a{2,17})?", "(a{17})?"]
    for _ in range(500):
        looks = rng.choices(("(?=.{3,19}$)", "(?=.{18,}$)", "(?!.{20,}$)", "(?!b)"), k=rng.randint(0, 2))
        pattern = f"^{''.join(looks + rng.choices(parts, k=rng.randint(1, 3)))}$"
        engine, strings = regress.Regex(pattern, "u"), pattern_strings(pattern)
        for length, head, tail in itertools.product(range(40), ("", "b"), ("", "b")):
            text = head + "a" * length + tail
            assert strings.matches(text) == (engine.find(text) is not None), (pattern, text)


def test_real_patterns_agree_with_an_ecma_engine():
    patterns = set()
    for case in shared_cases("maskbench.jsonl.xz", '"pattern'):
        for part in parts_of(case["schema"]):
            if isinstance(part, dict):
                patterns.update([part.get("pattern")] if isinstance(part.get("pattern"), str) else ())
                patterns.update(part.get("patternProperties", ()))
    rng, refused = random.Random(7), []
    for pattern in sorted(patterns):
        try:
            strings = pattern_strings(pattern)
        except Unenforceable:
            refused.append(pattern)
            continue
        try:
            engine = regress.Regex(pattern, "u")
        except regress.RegressError:
            engine = regress.Regex(pattern)
        check = final_check(pattern)
        # Short strings, since the engine backtracks.
        lengths = (0, 3, 6, 9, 12, strings.min_length) if not strings.language.is_empty else ()
        for valid in (walk(strings.language, rng, length) for length in lengths):
            for text in (valid, mutated(valid, rng), mutated(valid, rng)):
                assert strings.matches(text) == (engine.find(text) is not None) == check(text), (pattern, text)
    assert len(refused) < len(patterns) / 200, refused
