"""What became of one request. Nothing is taken on the server's word."""

from typing import Literal, get_args

from strictcall.benchmarks.reply import Reply, fault_in, fault_in_call
from strictcall.benchmarks.request import Request
from strictcall.benchmarks.soak.plan import Job, Kind
from strictcall.benchmarks.soak.tenants import RULED, rules_broken
from strictcall.benchmarks.soak.wire import Answer
from strictcall.grammars import Schema, check
from strictcall.models.call_grammar import arguments_schema
from strictcall.models.conversation import Tool
from strictcall.models.errors import DeadEnd

Fault = Literal["invalid", "policy broken", "server error", "wrong answer"]
Outcome = Literal["call", "content", "cut off", "refused", "429", "left", "dead end"] | Fault

FAULTS = get_args(Fault)
REFUSALS: dict[Kind, int] = {"bad schema": 400, "cut body": 400, "wrong key": 401, "forbidden": 403}
# A real schema can be too long, unenforceable, or at odds with the policy's rule for it.
FAIR_REFUSALS = ("prompt is too long", "cannot be enforced", "(--max-", "rule 'arguments' forbids")


def judge(job: Job, answer: Answer | None) -> tuple[Outcome, str]:
    """Also the reason."""
    if answer is None:
        return "left", ""
    if answer.status and not answer.request_id:
        return "wrong answer", "no request id"
    if fault := _fault_in(job.request, answer):
        return "invalid", fault
    if job.key in RULED and (rule := next(rules_broken(job.request, [*answer.calls.values()]), None)):
        return "policy broken", rule
    outcome = _outcome_of(job, answer)
    return outcome, f"{answer.status} {answer.error}" if answer.error or outcome == "wrong answer" else ""


def _outcome_of(job: Job, answer: Answer) -> Outcome:
    if answer.status == 429:
        return "429" if job.key == "limited" and answer.retry_after else "wrong answer"
    if answer.status >= 500 or (answer.status == 200 and answer.error):
        return "dead end" if answer.error == str(DeadEnd()) and _has_guard(job.request) else "server error"
    if job.kind in REFUSALS:
        return "refused" if answer.status == REFUSALS[job.kind] and answer.error else "wrong answer"
    if job.kind == "good" and answer.status in (400, 403):
        return "refused" if any(cause in answer.error for cause in FAIR_REFUSALS) else "wrong answer"
    if answer.end is None:
        return "wrong answer"
    return "cut off" if answer.end == "cut off" else "call" if answer.calls else "content"


def _fault_in(request: Request, answer: Answer) -> str | None:
    if answer.end == "finished":
        return fault_in(Reply(text=answer.text, calls=dict(enumerate(answer.calls.values()))), request)
    return next(filter(None, (fault_in_call(call, request) for call in answer.calls.values())), None)


def _has_guard(request: Request) -> bool:
    """Without one, a dead end is a mask's fault. Only the compiler knows which keywords it leaves to guards."""
    schemas = [arguments_schema(Tool(each.name, schema=each.parameters)) for each in request.functions]
    return any(map(check, [Schema.of(request.format.definition)] if request.format else schemas))
