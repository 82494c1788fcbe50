import calendar
import itertools
import random

import jsonschema_rs
import pytest
import regress
from language_samples import mutated, parts_of, shared_cases, walk

from strictcall.grammars.languages.formats import FORMATS, format_strings

DRAFTS = [getattr(jsonschema_rs, f"Draft{draft}Validator") for draft in ("4", "6", "7", "201909", "202012")]
EXAMPLES = {  # Strings that are surely valid, and strings that cannot be.
    "date": (["2024-02-29"], ["2023-02-29", "2024-1-01"]),
    "time": (["08:30:06.283185+01:00", "23:59:60Z"], ["08:30:06", "24:00:00Z"]),
    "date-time": (["1963-06-19t08:30:06z"], ["1963-06-19 08:30:06Z"]),
    "duration": (["P1Y2M3DT4H5M6S", "P2W", "PT36H"], ["P", "P1DT", "P1Y2W"]),
    "email": (["a.b+c@d-e.org", '"a b"@c', "a@[IPv6:::1]", "ab--c@d", "a" * 64 + "@b"], ["a", "a@"]),
    "idn-email": (["실례@실례.테스트", "josé@example.com"], ["실례"]),
    "hostname": (["a", "a--b.c", "a" * 63 + ".b"], ["", "-a", "a_b", "a" * 64]),
    "idn-hostname": (["münchen.de", "пример.рф", "例え.テスト"], ["", "a b"]),
    "ipv4": (["0.10.199.255"], ["1.2.3", "1.2.3.256", "01.2.3.4"]),
    "ipv6": (["::", "1:2:3:4:5:6:7::", "::ffff:1.2.3.4"], ["1::2::3", "12345::"]),
    "uri": (["https://u:p@[::1]:80/a%20b?c=/#d", "urn:a:b", "file:///a"], ["//a", "a:b c", "a:é"]),
    "uri-reference": (["", "../a:b", "//a", "#a"], ["1:a", "\\a"]),
    "iri": (["http://é.example/😀?\ue000"], ["é", "a:\ue000"]),
    "iri-reference": (["é#é"], ["é é"]),
    "uuid": (["2EB8AA08-aa98-11ea-b4aa-73b441d16380"], ["2eb8aa08aa9811eab4aa73b441d16380"]),
    "uri-template": (["/a/{b:1}{?c.d,e*}"], ["{a", "{}"]),
    "json-pointer": (["", "/a~0/~1/"], ["a", "/~2"]),
    "relative-json-pointer": (["0#", "12/a"], ["", "01", "/a"]),
    "regex": ([r"^(?!a)([a-zA-Z0-9_-]+(\.\d{1,3})*|b)$"], ["*a", "^(abc]", "[a"]),
}


def checks_of(name):
    """The final check under each draft that knows the format, the newest last."""
    checks = [draft({"format": name}, validate_formats=True).is_valid for draft in DRAFTS]
    return [check for check in checks if not check("\\ (")]


def test_other_names_are_unknown():
    assert format_strings("int32") is None
    assert EXAMPLES.keys() == FORMATS.keys()


@pytest.mark.parametrize("name", FORMATS)
def test_examples(name):
    valid, invalid = EXAMPLES[name]
    assert [text for text in valid if not format_strings(name).sure.matches(text)] == []
    assert [text for text in invalid if format_strings(name).possible.matches(text)] == []


@pytest.mark.parametrize("name", FORMATS)
def test_the_final_check_lies_between_sure_and_possible(name):
    rng, checks = random.Random(name), checks_of(name)
    sure, possible = format_strings(name).sure, format_strings(name).possible
    assert checks
    assert (sure.language - possible.language).is_empty
    for _ in range(1000):
        sample = walk(rng.choice((sure, sure, possible)).language, rng, rng.choice((0, 5, 10, 20, 40, 80, 250)))
        for text in (sample, mutated(sample, rng), mutated(mutated(sample, rng), rng)):
            for check in checks:
                assert sure.matches(text) <= check(text) <= possible.matches(text), text


def test_dates_follow_the_calendar():
    dates = format_strings("date").sure
    for year in range(10_000):
        assert dates.matches(f"{year:04}-02-29") == calendar.isleap(year)
    for month, day in itertools.product(range(14), range(33)):
        exists = 1 <= month <= 12 and 1 <= day <= calendar.monthrange(2023, month)[1]
        assert dates.matches(f"2023-{month:02}-{day:02}") == exists


def test_sure_patterns_compile_in_an_ecma_engine():
    rng = random.Random(1)
    for _ in range(2000):
        assert regress.Regex(walk(format_strings("regex").sure.language, rng, 30), "u")


def test_the_longest_wide_labels_fit_in_punycode():
    rng, hosts = random.Random(2), format_strings("idn-hostname").sure
    for codes, longest in ((range(0x500), 18), ([*range(128), *range(0x3000, 0xD800, 7)], 11)):
        pool = [chr(code) for code in codes if hosts.matches(chr(code))]
        label = rng.choices(pool, k=longest)
        for _ in range(2000):  # Climb towards the longest encoding.
            other = list(label)
            other[rng.randrange(longest)] = rng.choice(pool)
            label = max(other, label, key=lambda letters: len("".join(letters).encode("punycode")))
        assert len(b"xn--" + "".join(label).encode("punycode")) <= 62


@pytest.mark.parametrize("file", ["maskbench.jsonl.xz", "field-schemas.jsonl"])
def test_sure_takes_the_strings_of_real_instances(file):
    checks, seen = {name: checks_of(name)[-1] for name in FORMATS}, 0
    for case in shared_cases(file, '"format"'):
        names = {str(part.get("format")) for part in parts_of(case["schema"]) if isinstance(part, dict)}
        texts = {part for part in parts_of(case["valid"]) if isinstance(part, str)}
        for name in names & FORMATS.keys():
            valid = list(filter(checks[name], texts))
            assert [text for text in valid if not format_strings(name).sure.matches(text)] == [], name
            seen += len(valid)
    assert seen
