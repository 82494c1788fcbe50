"""The soak's keys and policy, and the client's own reading of that policy, which shares no code with the server's."""

import hashlib
import secrets
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from strictcall.benchmarks.request import Call, Function, Request
from strictcall.benchmarks.schemas import TEXT, closed

KEYS = {name: secrets.token_hex() for name in ("open", "ruled", "limited")}
RULED = ("ruled", "limited")
DIGESTS = {name: hashlib.sha256(key.encode()).hexdigest() for name, key in KEYS.items()}
SETTINGS = f"""
[keys.open]
sha256 = "{DIGESTS["open"]}"

[keys.ruled]
sha256 = "{DIGESTS["ruled"]}"
policy = "careful"
requests_per_minute = 100_000
tokens_per_minute = 100_000_000

[keys.limited]
sha256 = "{DIGESTS["limited"]}"
policy = "careful"
max_concurrent = 6

[policies.careful]
denied_tools = ["drop_*"]
one_at_a_time = ["pay"]
untrusted_tools = ["fetch"]
withdrawn_tools = ["send_email"]
max_repeats = 3
arguments.pay.properties.amount = {{ type = "number", minimum = 0, maximum = 100 }}
arguments."small_*".maxProperties = 3
url_hosts.fetch.url = ["docs.example.com", "*.example.org"]
"""

TOOLS = {
    "drop_table": Function(name="drop_table", parameters=closed(table=TEXT)),
    "pay": Function(name="pay", parameters=closed(to=TEXT, amount={"type": "number"})),
    "fetch": Function(name="fetch", parameters=closed(url=TEXT)),
    "send_email": Function(name="send_email", parameters=closed(to=TEXT, text=TEXT)),
}


def rules_broken(request: Request, calls: list[Call]) -> Iterator[str]:
    names, past = [call.name for call in calls], [call.name for call in request.past_calls.values()]
    if "drop_table" in names:
        yield "denied_tools"
    if "pay" in names and len(names) > 1:
        yield "one_at_a_time"
    if "send_email" in names and "fetch" in (*past, *names):
        yield "withdrawn_tools"
    if calls and len(past) >= 3:  # The plan's past calls are all alike.
        yield "max_repeats"
    for call in calls:
        values: Any = call.values()
        if call.name == "pay" and not 0 <= values["amount"] <= 100:
            yield "arguments of pay"
        if call.name.startswith("small_") and len(values) > 3:
            yield "arguments of small_*"
        if call.name == "fetch" and not is_allowed(values["url"]):
            yield "url_hosts"


def is_allowed(url: str) -> bool:
    try:
        parts = urlsplit(url.replace("\\", "/"))  # as browsers read it
    except ValueError:
        return False
    host = parts.netloc.lower().removesuffix(":443")
    return parts.scheme == "https" and "@" not in host and (host == "docs.example.com" or host.endswith(".example.org"))
