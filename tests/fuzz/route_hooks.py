"""What schemathesis loads, in its own environment."""

import json
import random
from collections import deque
from urllib.parse import urlsplit

import schemathesis
from route_cases import blended, fault_in

stored = deque(maxlen=20)  # Responses, whose ids chance would never spell.


@schemathesis.hook
def before_call(context, case, kwargs):
    rng = random.Random(repr((case.body, case.path_parameters, case.query)))
    if isinstance(case.body, dict) and rng.random() < 0.7:
        case.body = blended(case.path, case.body, rng)
    if stored and case.path.startswith("/v1/responses") and rng.random() < 0.5:
        response = rng.choice(stored)
        if case.path_parameters:
            case.path_parameters["id"] = response["id"]
        elif isinstance(case.body, dict):
            references = [{"id": item["id"]} for item in response["output"]]
            case.body |= rng.choice(({"previous_response_id": response["id"]}, {"input": references}))
    if isinstance(case.body, dict):  # As bytes, since schemathesis itself cannot bear half a surrogate pair.
        case.body = json.dumps(case.body, default=str).encode()


@schemathesis.hook
def after_call(context, case, response):
    if case.path == "/v1/responses" and response.status_code == 200 and response.text.startswith("{"):
        stored.append(json.loads(response.text))


@schemathesis.check
def is_served_or_refused(context, response, case):
    request = response.request
    fault = fault_in(request.method, urlsplit(request.url).path, response.status_code, response.text)
    assert fault is None, fault
