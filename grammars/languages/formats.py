r"""The formats of JSON Schema, drafts 4 to 2020-12, as languages.

Some formats are not regular, and validators differ at their edges. So each has two languages: one inside what both
its specification and jsonschema-rs accept, and one around all that either accepts.
"""

from functools import cached_property
from unicodedata import is_normalized

from strictcall.grammars.languages.language import Strings
from strictcall.grammars.languages.patterns import pattern_strings

MAX_DIGITS = 20  # In a fraction of a second, a part of a duration, or the prefix of a relative pointer.
MAX_REGEX_NESTING = 3


class Format:
    """A format, from patterns that must match a whole string. One pattern is enough where it is exact."""

    def __init__(self, sure: str, possible: str | None = None) -> None:
        self._sure, self._possible = sure, possible or sure

    @cached_property
    def sure(self) -> Strings:
        """Strings that are certainly valid: what a model may write."""
        return pattern_strings(f"^(?:{self._sure})$")

    @cached_property
    def possible(self) -> Strings:
        """Every string that may be valid: what a model must avoid where the format is negated."""
        return pattern_strings(f"^(?:{self._possible})$")


def format_strings(name: str) -> Format | None:
    """None for a name that no draft defines."""
    return FORMATS.get(name)


_HEX = "[0-9A-Fa-f]"
_ESCAPED = f"%{_HEX}{{2}}"
_DIGITS = rf"\d{{1,{MAX_DIGITS}}}"

# Dates, times and durations: RFC 3339.
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_MONTH_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"(\d{{4}}-{_MONTH_DAY}|(\d\d{_FOURTH}|({_FOURTH}|00)00)-02-29)"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:[0-5]\d(\.{_DIGITS})?([Zz]|[+-]{_CLOCK})"
_ANY_TIME = rf"{_CLOCK}:([0-5]\d|60)(\.\d+)?([Zz]|[+-]{_CLOCK})"


def _duration(n: str) -> str:
    time = f"T({n}H({n}M({n}S)?)?|{n}M({n}S)?|{n}S)"
    return f"P(({n}Y({n}M({n}D)?)?|{n}M({n}D)?|{n}D)({time})?|{time}|{n}W)"


# Addresses and resource identifiers: RFC 3986 and 3987.
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(\.{_OCTET}){{3}}"
_WIDE = r"\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\u{e1000}-\u{efffd}" + "".join(
    rf"\u{{{plane:x}0000}}-\u{{{plane:x}fffd}}" for plane in range(1, 14)
)
_PRIVATE = r"\ue000-\uf8ff\u{f0000}-\u{ffffd}\u{100000}-\u{10fffd}"
_NO_BIDI_MARK = r"(?![^]*[\u200e\u200f\u202a-\u202e])"


def _ipv6(most: int = 7) -> str:
    """With at most this many groups beside `::`. An IPv4 address stands for two."""
    group = f"{_HEX}{{1,4}}"
    options = [f"({group}:){{7}}{group}", f"({group}:){{6}}{_IPV4}"]
    for before in range(most + 1):
        after = most - before
        tails = [f"({group}:){{0,{after - size}}}{last}" for size, last in ((1, group), (2, _IPV4)) if size <= after]
        options.append(f"{':'.join([group] * before)}::({'|'.join(tails)})?")
    return f"({'|'.join(options)})"


def _uri(*, relative: bool, wide: str = "", private: str = "") -> str:
    def character(others: str) -> str:
        return rf"([\w.~!$&'()*+,;=\-{wide}{others}]|{_ESCAPED})"

    host = rf"\[({_ipv6()}|[vV]{_HEX}+\.[\w.~!$&'()*+,;=:-]+)\]|{character('')}*"
    path = f"(/{character(':@/')}*)?"
    from_root = rf"//({character(':')}*@)?({host})(:\d*)?{path}|/({character(':@')}+{path})?"
    scheme = "[A-Za-z][A-Za-z0-9+.-]*:"
    start = f"{scheme}({from_root}|{character(':@')}+{path})?"
    if relative:
        start = f"({scheme})?({from_root})?|({scheme}{character(':@')}+|{character('@')}+){path}"
    return rf"({start})(\?{character(':@/?' + private)}*)?(#{character(':@/?')}*)?"


def _template(literal: str, operator: str) -> str:
    """RFC 6570."""
    name = rf"(\w|{_ESCAPED})+"
    variable = rf"{name}(\.{name})*(:[1-9]\d{{0,3}}|\*)?"
    return rf"({literal}|{_ESCAPED}|\{{{operator}?{variable}(,{variable})*\}})*"


# Hosts and mailboxes: RFC 1123, 5321, 5890 and 6531. A label with `--` after two characters must be valid
# Punycode, which is not regular, so it is left out.
_LABEL = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOST = rf"{_LABEL}(\.{_LABEL})*"
_NO_PUNYCODE = r"(?!(.*[.@])?[^.@]{2}--[^@]*$)"
_ATOM = r"\w!#$%&'*+/=?^`{|}~\-"
_QUOTED = r'"([ !#-\[\]-~]|\\[!-~]){0,31}"'  # Within 64 octets, even if all are escapes.
_MAILBOX = rf"([{_ATOM}]+(\.[{_ATOM}]+)*|{_QUOTED})@({_HOST}|\[({_IPV4}|IPv6:{_ipv6(6)})\])"
_SHORT_LOCAL_PART = '(?="|[^@]{1,64}@)'

# Letters that IDNA takes as they are, with no rule of context or direction. The limits on lengths keep a label's
# Punycode under 60 octets.
_SMALL_LETTERS = "".join(
    letter
    for letter in map(chr, (*range(0xDF, 0x180), *range(0x3AC, 0x3CF), *range(0x430, 0x460)))
    if letter.islower() and is_normalized("NFKC", letter)
)
_EAST_ASIAN = r"\u3041-\u3096\u30a1-\u30fa\u30fc\u4e00-\u9fa5\uac00-\ud7a3"
_WIDE_LABEL = "|".join(
    f"[a-z0-9{letters}]([a-z0-9{letters}-]{{0,{longest - 2}}}[a-z0-9{letters}])?"
    for letters, longest in ((_SMALL_LETTERS, 18), (_EAST_ASIAN, 11))
)
_WIDE_ATOM = f"[{_ATOM}{_SMALL_LETTERS}{_EAST_ASIAN}]+"
_WIDE_MAILBOX = rf"{_WIDE_ATOM}(\.{_WIDE_ATOM})*@({_WIDE_LABEL})(\.({_WIDE_LABEL})){{0,2}}"
_SHORT_WIDE_LOCAL_PART = r'(?="|[^@]{1,21}@|[ -?A-~]{1,64}@)'  # A letter takes up to three octets.

_POINTER = "(/([^~/]|~[01])*)*"


def _regex(nesting: int) -> str:
    """Patterns that every dialect compiles. Ranges and counts are those whose order shows in a few states."""
    escape = r"\\[dDsSwWfnrtv^$\\.*+?()[\]{}|/]"
    span = "a-[a-z]|[a-z]-z|A-[A-Z]|[A-Z]-Z|0-[0-9]|1-[1-9]|[0-9]-9"
    members = rf"\[\^?([^\\[\]^&~-]|{span}|{escape}|\\-)+-?\]"
    atom = rf"[^\\^$*+?()[\]{{}}|]|{escape}|{members}"
    assertion = r"[|^$]|\\[bB]"
    if nesting:
        inner = _regex(nesting - 1)
        atom += rf"|\((\?:)?{inner}\)"
        assertion += rf"|\(\?[=!]{_regex(0)}\)"
    ordered = "|".join(f"{least},[{least}-9]" for least in range(10))
    counts = rf"\d{{1,3}},?|{ordered}|\d,[1-9]\d|\d\d?,[1-9]\d\d"
    return rf"(({atom})(([*+?]|\{{({counts})\}})\??)?|{assertion})*"


# RFC 4648. Strict decoders want the spare bits to be zero.
_SEXTET = "[A-Za-z0-9+/]"
BASE64 = Format(
    f"({_SEXTET}{{4}})*({_SEXTET}[AQgw]==|{_SEXTET}{{2}}[AEIMQUYcgkosw048]=)?", r"[A-Za-z0-9+/\s]*={0,2}\s*"
)

FORMATS = {
    "date": Format(_DATE),
    "time": Format(rf"{_TIME}|23:59:60(\.{_DIGITS})?([Zz]|[+-]00:00)", _ANY_TIME),
    "date-time": Format(f"{_DATE}[Tt]{_TIME}", f"{_DATE}[Tt]{_ANY_TIME}"),
    "duration": Format(_duration(_DIGITS), "(?i:" + _duration(r"\d+") + ")"),
    "email": Format(f"(?=.{{0,254}}$){_SHORT_LOCAL_PART}{_NO_PUNYCODE}{_MAILBOX}", "[^]*@[^]+"),
    "idn-email": Format(
        f"(?=.{{0,254}}$){_SHORT_WIDE_LOCAL_PART}{_NO_PUNYCODE}({_MAILBOX}|{_WIDE_MAILBOX})", "[^]*@[^]+"
    ),
    "hostname": Format(f"(?=.{{0,253}}$){_NO_PUNYCODE}{_HOST}", rf"{_HOST}\.?"),
    "idn-hostname": Format(
        rf"(?=.{{0,253}}$){_NO_PUNYCODE}({_HOST}|({_WIDE_LABEL})(\.({_WIDE_LABEL})){{0,3}})",
        r"[A-Za-z0-9.\x80-\u{10ffff}-]+",
    ),
    "ipv4": Format(_IPV4),
    "ipv6": Format(_ipv6()),
    "uri": Format(_uri(relative=False)),
    "uri-reference": Format(_uri(relative=True)),
    "iri": Format(
        _NO_BIDI_MARK + _uri(relative=False, wide=_WIDE, private=_PRIVATE),
        _uri(relative=False, wide=_WIDE, private=_PRIVATE),
    ),
    "iri-reference": Format(
        _NO_BIDI_MARK + _uri(relative=True, wide=_WIDE, private=_PRIVATE),
        _uri(relative=True, wide=_WIDE, private=_PRIVATE),
    ),
    "uuid": Format(f"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"),
    "uri-template": Format(
        _template(rf"[!#$&(-;=?-\[\]_a-z~{_WIDE}{_PRIVATE}]", "[+#./;?&]"),
        _template(r'[^\0- "%<>\\^`{|}\x7f]', "[+#./;?&=,!@|]"),
    ),
    "json-pointer": Format(_POINTER),
    "relative-json-pointer": Format(
        rf"(0|[1-9]\d{{0,{MAX_DIGITS - 1}}})(#|{_POINTER})", rf"(0|[1-9]\d*)([+-]\d+)?(#|{_POINTER})"
    ),
    # Certainly no pattern: one that opens with a quantifier, or leaves its first group or class open.
    "regex": Format(_regex(MAX_REGEX_NESTING), r"(?![*+?)]|[^\\[(]*(\([^)]*|\[[^\]]*)$)[^]*"),
}
