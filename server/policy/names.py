"""How a policy names tools. When in doubt a rule holds: names that restrict match widely, and others exactly."""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from typing import Annotated

from pydantic import AfterValidator

Matcher = Callable[[str], object]

# Each of these would match no tool, and so enforce nothing: another kind of pattern, or several names in one text.
_NOT_A_NAME = re.compile(r"""[\s,;"'`“”‘’?\[\]{}()|^$+!\\]|(?<![^\W_])\.\*""")


def _checked(pattern: str) -> str:
    if not (pattern := pattern.strip()).isprintable() or not pattern or _NOT_A_NAME.search(pattern):
        raise ValueError(f"{pattern!r} is not one tool's name. The only wildcard is *, as in 'delete_*'")
    return pattern


ToolPattern = Annotated[str, AfterValidator(_checked)]


def exactly(patterns: Iterable[str]) -> Matcher:
    return _matcher(patterns, re.NOFLAG)


def widely(patterns: Iterable[str]) -> Matcher:
    """In any case, and also within a namespace or an MCP server: `pay` is `Pay`, `bank.pay` and `bank__pay`."""
    return _matcher((prefix + pattern for pattern in patterns for prefix in ("", "*.", "*__")), re.IGNORECASE)


def may_match_under(pattern: str, prefix: str) -> bool:
    """Whether it matches exactly some name that begins with `prefix`."""
    head, star, _ = pattern.partition("*")
    return head.startswith(prefix) or (bool(star) and prefix.startswith(head))


def _matcher(patterns: Iterable[str], flags: re.RegexFlag) -> Matcher:
    return re.compile("|".join(map(translate, patterns)) or "(?!)", flags).match
