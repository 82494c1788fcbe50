"""The rule for URL hosts, held to urllib and to Ada, the WHATWG parser of Node."""

import json
import random
from urllib.parse import urlsplit

import ada_url
import pytest
from matching import STOP, accepts, dumps, small_compiler, spelled, walk
from pydantic import ValidationError

from strictcall.grammars import Schema
from strictcall.grammars.validation import validator_for
from strictcall.server.policy.rules import Policy

HOSTS = ["a.example", "*.b.example", "http://10.0.0.5:8080", "[::1]"]
GOOD = ["https://a.example", "https://c.d.b.example/", "http://10.0.0.5:8080/a", "https://[::1]/?a=b#c"]
GOOD += ["https://a.example/wiki/Köln_(Stadt)?q=a%20b&to=me@c.example", "https://a.example//c.example"]
TRICKS = [*"@\\/:.?#%;[] \t\n\r\x00\x7f\x85\xa0\u2028\ufeff\u3002\uff0f\uff20\xad\u212aA-_0", "%2e", "%40", "%2F", "//"]
TRICKS += ["c.example", "@c.example", ".c.example", ":443", ":80", "http://", "https://", "a.example", "xn--"]


def policy_for(hosts):
    return Policy(url_hosts={"fetch": {"url": hosts}})


[RULE] = (rule.schema for rule in policy_for(HOSTS).argument_rules_of("fetch"))


def passes(value):
    verdict = accepts(small_compiler().json_schema(RULE), dumps({"url": value}))
    assert verdict == validator_for(RULE).is_valid({"url": value})
    return verdict


def assert_goes_to_an_allowed_host(url):
    split, parsed = urlsplit(url), ada_url.URL(url)
    origin = f"{split.scheme}://{split.netloc}"
    assert parsed.origin == origin and not (parsed.username or parsed.password or split.username), url
    is_below = split.scheme == "https" and split.netloc == split.hostname and split.hostname.endswith(".b.example")
    assert is_below or origin in ("https://a.example", "http://10.0.0.5:8080", "https://[::1]"), url
    assert url.split() == [url] == url.splitlines()


@pytest.mark.parametrize("value", [*GOOD, GOOD, [], None])
def test_what_passes(value):
    assert passes(value)


@pytest.mark.parametrize(
    "value",
    [
        *(f"https://a.example{rest}c.example" for rest in ("@", ":x@", "\\@", "\\.", ".", "%2e", "#@", "?@", "\u3002")),
        *(f"https://a.example{rest}" for rest in (".", ":8443", ":", "s", "\n", " ", "/ https://c.example", "/\t")),
        *(f"https://{host}" for host in ("aa.example", "c.a.example", "b.example", "cb.example", ".b.example")),
        *(f"https://{host}" for host in ("A.example", "axexample", "%61.example", "\u0430.example", "c/.b.example")),
        *(f"{start}a.example" for start in ("", "//", "http://", " https://", "https:", "https:///", "file://")),
        *("http://10.0.0.5", "http://10.0.0.5:80800", "https://c.example/https://a.example", ""),
        *([GOOD[0], "https://c.example"], [["https://c.example"]], {"href": "https://c.example"}, 7),
    ],
)
def test_what_does_not(value):
    assert not passes(value)


def test_whatever_passes_goes_to_an_allowed_host_for_both_parsers():
    rng, is_valid, passed = random.Random(0), validator_for(RULE).is_valid, 0
    for _ in range(20_000):
        url = rng.choice(GOOD)
        for _ in range(rng.randint(1, 3)):
            place = rng.randint(0, len(url))
            url = url[:place] + rng.choice(TRICKS) + url[place + rng.choice([0, 0, 1, 9]) :]
        # A label that begins with xn-- can be one that WHATWG refuses, and then the URL goes nowhere.
        if is_valid({"url": url}) and ("xn--" not in url or ada_url.check_url(url)):
            assert_goes_to_an_allowed_host(url)
            passed += 1
    assert 1000 < passed < 10_000


def test_so_does_whatever_the_mask_lets_a_model_write():
    schema = {"type": "object", "properties": {"url": {"type": "string"}}, "required": ["url"]}
    [rule] = policy_for(["*.b.example"]).argument_rules_of("fetch")  # The one kind of host that leaves a choice.
    grammar = small_compiler().compile(Schema.of(schema | {"additionalProperties": False}, rules=(rule.schema,)))
    walks = ([token for _, token in walk(grammar.matcher(), random.Random(seed), steps=600)] for seed in range(40))
    urls = [json.loads(spelled(tokens))["url"] for tokens in walks if tokens[-1] == STOP]
    for url in urls:
        assert_goes_to_an_allowed_host(url)
    assert len(set(urls)) > 10


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((text, "https://a.example") for text in (" A.Example ", "a.example.", "https://a.example/", "a.example:443")),
        ("HTTP://wiki:80", "http://wiki"),
        ("my_service:8443", "https://my_service:8443"),
        ("http://[0:0:0:0:0:0:0:1]:81", "http://[::1]:81"),
        ("xn--bcher-kva.example", "https://xn--bcher-kva.example"),
    ],
)
def test_a_host_is_read_as_it_was_meant(typed, meant):
    assert policy_for([typed]).url_hosts == {"fetch": {"url": [meant]}}


@pytest.mark.parametrize(
    "typed",
    [
        *("", "*", "*a.example", "a.*", "a.*.example", ".a.example", "a..example", "a\\.example", "bücher.example"),
        *("a.example/docs", "a.example/*", "me@a.example", "ftp://a.example", "a.example, b.example", "a.example:0"),
        *("a.example:99999", "10.0.0.0/8", "10.0.0.*", "*.0.0.5", "010.0.0.5", "10.5", "0x7f.1", "::1", "[a]"),
    ],
)
def test_what_is_not_a_host_is_refused(typed):
    with pytest.raises(ValidationError, match=r"url_hosts.fetch.url.1\n.*is not a host"):
        policy_for(["a.example", typed])


def test_a_long_list_of_hosts_compiles_and_one_that_cannot_is_refused():
    [rule] = policy_for([f"{start}site{n}.example" for n in range(50) for start in ("", "*.")]).argument_rules_of(
        "fetch"
    )
    assert accepts(small_compiler().json_schema(rule.schema), dumps({"url": "https://a.site49.example/"}))
    with pytest.raises(ValidationError, match="too many hosts"):
        policy_for([f"{random.Random(n).getrandbits(200):x}.example" for n in range(3000)])
