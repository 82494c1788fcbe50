"""Is a reply right, and if not, in which way? BFCL's own checker says whether its cases are."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from strictcall.benchmarks.bfcl import Case, api_name
from strictcall.benchmarks.reply import UNANSWERED, Reply
from strictcall.benchmarks.request import Json, validator_of

Checker = Callable[[Case, list[Json]], Json]

RIGHT = "right"
FAILURES = ["no call", "wrong tool", "wrong count", "wrong value", "invalid", "cut off", "refused", "no reply"]


class Score(NamedTuple):
    case: Case
    reply: Reply
    verdict: str
    why: str = ""


def score(case: Case, reply: Reply, check: Checker) -> Score:
    if reply.outcome in UNANSWERED or (reply.outcome == "refused" and not reply.text):
        return Score(case, reply, "refused" if reply.outcome == "refused" else "no reply", reply.detail)
    calls = [{call.name: call.values()} for call in reply.calls.values()]
    if any(None in call.values() for call in calls):
        calls = []  # As in BFCL, a reply that cannot be read makes no call.
    if not case.expected:
        result: Json = {"valid": bool(calls) == (case.expected is None)}
    else:
        try:
            result = check(case, calls)
        except Exception as error:  # BFCL's checker trips on an integer that is too large for a float.
            result = {"valid": False, "error": [f"The checker failed: {error!r}"]}
    if result["valid"]:
        return Score(case, reply, RIGHT)
    return Score(case, reply, failure_of(case, reply), reply.detail or str(result.get("error", [""])[0]))


def failure_of(case: Case, reply: Reply) -> str:
    if reply.outcome in ("invalid", "cut off", "refused"):
        return reply.outcome
    made = Counter(api_name(call.name) for call in reply.calls.values())
    wanted = Counter(api_name(name) for call in case.expected or [] for name in call)
    if not made:
        return "no call"
    return "wrong tool" if made.keys() - wanted.keys() else "wrong count" if made != wanted else "wrong value"


def check_own(case: Case, calls: list[Json]) -> Json:
    """The same calls in any order, with arguments that are equal as JSON: 1 is 1.0, and is not true."""
    left = list(calls)
    for expected in case.expected or []:
        is_same = validator_of({"const": expected}).is_valid
        if (place := next((place for place, call in enumerate(left) if is_same(call)), None)) is None:
            return {"valid": False, "error": [f"No call is {expected}"]}
        del left[place]
    return {"valid": not left, "error": ["Too many calls"]}


def has_impossible_property(case: Case) -> bool:
    """Some of BFCL's enums hold no value of their property's type, so that no valid call has that property."""

    def is_impossible(schema: Any) -> bool:
        if not isinstance(schema, dict):
            return False
        if "enum" in schema and "type" in schema:
            return not any(map(validator_of({"type": schema["type"]}).is_valid, schema["enum"]))
        return any(map(is_impossible, [schema.get("items"), *schema.get("properties", {}).values()]))

    return any(is_impossible(function.parameters) for function in case.request.functions)
