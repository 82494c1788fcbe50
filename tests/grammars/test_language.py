import itertools
import random

import numpy as np
import pytest

from strictcall.grammars.errors import TooLarge
from strictcall.grammars.languages import lengths, subsets, tables
from strictcall.grammars.languages.language import EVERYTHING, NOTHING, Language, Strings
from strictcall.grammars.languages.patterns import pattern_strings, warm_up

CUTS = (0, ord("a"), ord("b"), ord("c"))
TEXTS = ["".join(letters) for length in range(5) for letters in itertools.product(" ab😀", repeat=length)]


def random_table(rng):
    states = rng.randint(1, 7)
    moves = np.array([[rng.randrange(-1, states) for _ in range(3)] for _ in range(states)])
    return CUTS, [rng.randrange(3) for _ in CUTS], moves, np.array([rng.random() < 0.4 for _ in range(states)])


def runs_to_acceptance(table, text):
    _, classes, moves, accepting = table
    state = 0
    for character in text:
        state = moves[state, classes[" ab😀".index(character)]]
        if state < 0:
            return False
    return accepting[state]


def members(language):
    return {text for text in TEXTS if language.matches(text)}


def cycle(length):
    return Language.from_table([0], [0], [[(state + 1) % length] for state in range(length)], np.arange(length) == 0)


def test_a_table_keeps_its_meaning_and_becomes_minimal():
    rng = random.Random(1)
    for _ in range(300):
        table = random_table(rng)
        language = Language.from_table(*table)
        assert members(language) == {text for text in TEXTS if runs_to_acceptance(table, text)}

        # Moore's method is the plain twin: it must tell all states apart, and from a dead one.
        rows = [*language.moves.tolist(), [-1] * language.moves.shape[1]]
        kinds = [*language.accepting.tolist(), False]
        for _ in rows:
            signatures = [(kind, *(kinds[target] for target in row)) for kind, row in zip(kinds, rows, strict=True)]
            kinds = [signatures.index(signature) for signature in signatures]
        assert len(set(kinds)) == len(rows) or language.is_empty
        assert len(set(map(tuple, language.moves.T))) == language.moves.shape[1] == len(set(language.classes))
        assert all(left != right for left, right in itertools.pairwise(language.classes))


def test_operators_are_those_of_sets_and_equal_sets_are_equal():
    rng = random.Random(2)
    for _ in range(200):
        a, b = Language.from_table(*random_table(rng)), Language.from_table(*random_table(rng))
        in_a, in_b = members(a), members(b)
        assert members(a & b) == in_a & in_b
        assert members(a | b) == in_a | in_b
        assert members(a - b) == in_a - in_b
        assert members(~a) == set(TEXTS) - in_a
        assert len({a & b, b & a, ~(~a | ~b), a - ~b}) == 1
        assert (a | ~a).is_everything
        assert (a & ~a).is_empty


def test_surrogates_belong_to_no_language():
    assert Language.from_table([0], [0], [[0]], [True]) == EVERYTHING == ~NOTHING
    assert not EVERYTHING.matches("\ud800")
    assert Language.of(["a\udfff"]) == Language.of([]) == NOTHING
    assert Language.of(["\udfff", "\ue000", "\U0010ffff"]) == pattern_strings(r"^[\ue000\u{10ffff}]$").language


def test_many_listed_strings():
    rng = random.Random(3)
    texts = {f"{rng.getrandbits(48):x}" for _ in range(10_000)} | {""}
    language = Language.of(texts)
    assert all(map(language.matches, texts))
    assert all(language.matches(text[:-1]) == (text[:-1] in texts) for text in texts)


def test_a_long_chain_is_minimised():
    assert Language.of(["a" * 200_000]).moves.shape == (200_001, 2)


def test_work_past_the_limits_is_refused():
    with pytest.raises(TooLarge):
        _ = cycle(1009) & cycle(1013)
    with pytest.raises(TooLarge):
        Language.of(chr(0x4E00 + index) * 2 for index in range(5000))


@pytest.mark.parametrize(
    "table", [([0], [0], [[1]], [True]), ([0], [1], [[0]], [True]), ([1], [0], [[0]], [True]), ([0], [0], [[0]], [])]
)
def test_a_malformed_table_never_reaches_a_kernel(table):
    with pytest.raises(ValueError, match="must"):
        Language.from_table(*table)


def test_strings_count_code_points():
    assert [Strings(EVERYTHING, 1, 2).matches("😀" * length) for length in range(4)] == [False, True, True, False]


def test_warming_leaves_nothing_to_compile():
    warm_up()
    _ = pattern_strings(r"\bw(?!a)").language | Language.of(["x"]) | cycle(3)
    assert [len(kernel.signatures) for kernel in (tables.product, tables.minimise, subsets.determinise)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("pattern", "low", "high", "count"),
    [("^[ab]{1,3}$", 0, None, 14), ("^[ab]*$", 2, 3, 12), ("^(a|bc)$", 2, None, 1), ("^a*$", 0, None, lengths.ENDLESS)],
)
def test_size_counts_the_strings(pattern, low, high, count):
    assert lengths.size(Strings(pattern_strings(pattern).language, low, high)) == count
