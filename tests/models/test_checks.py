"""The final check runs on the event loop, so no schema or value may hold it up."""

import faulthandler
import json

import pytest

from strictcall.models.checks import FinalCheck
from strictcall.models.errors import FailedCheck, NestedTooDeeply

DEPTH = 45  # Time that doubled at each level would be days.
RECURSING = {"items": {"$ref": "#"}}


@pytest.fixture(autouse=True)
def without_hanging():
    """No signal interrupts the validator."""
    faulthandler.dump_traceback_later(120, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


def nested(layer, innermost):
    return layer.partition("...")[0] * DEPTH + innermost + layer.partition("...")[2] * DEPTH


@pytest.mark.parametrize(
    ("schema", "layer"),
    [
        (json.dumps({"type": "array", "allOf": [RECURSING, RECURSING]}), "[...]"),
        (json.dumps({"type": "array", "anyOf": [RECURSING, RECURSING]}), "[...]"),
        (nested('{"anyOf": [{"items": ...}], "unevaluatedItems": false}', '{"type": "array"}'), "[...]"),
        (nested('{"contains": ..., "unevaluatedItems": false}', '{"type": "array"}'), "[...]"),
        (
            nested('{"oneOf": [{"properties": {"a": ...}}], "unevaluatedProperties": false}', '{"type": "array"}'),
            '{"a": ...}',
        ),
    ],
    ids=["allOf", "anyOf", "unevaluatedItems", "contains", "unevaluatedProperties"],
)
def test_many_ways_to_one_subschema_do_not_multiply_the_time(schema, layer):
    failures = []
    check = FinalCheck({"f": json.loads(schema)}, lambda: failures.append(1))
    check("f", nested(layer, "[]"))
    with pytest.raises(FailedCheck):
        check("f", nested(layer, "1"))
    assert failures == [1]


@pytest.mark.parametrize("depth", [251, 900, 100_000])
def test_a_value_too_deep_to_hand_on_is_an_error_but_no_bug_of_ours(depth):
    check = FinalCheck({"f": {}}, pytest.fail)
    check("f", "[" * 250 + "]" * 250)
    with pytest.raises(NestedTooDeeply, match="more than 250 deep"):
        check("f", "[" * depth + "]" * depth)
