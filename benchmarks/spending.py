"""What a run may spend on paid targets."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass

from rich.prompt import Confirm

from strictcall.benchmarks.reply import UNANSWERED, Reply
from strictcall.benchmarks.report.terminal import REMARKS, say
from strictcall.benchmarks.request import Request
from strictcall.benchmarks.targets import Target
from strictcall.server.errors import CommandError

BYTES_A_TOKEN = 3  # Low for English and JSON, so that estimates are high.


class CapReached(Exception):
    pass


def input_tokens(request: Request) -> int:
    return len(request.model_dump_json(exclude_none=True).encode()) // BYTES_A_TOKEN


def output_tokens(target: Target, request: Request) -> int:
    return max(request.max_tokens or 0, target.output_limit)


@dataclass
class Budget:
    """Input and output tokens, over all paid targets. A request counts at its most until its usage is known."""

    cap: int
    spent: int = 0
    is_reached: bool = False

    def reserve(self, target: Target, request: Request) -> int:
        most = input_tokens(request) + output_tokens(target, request)
        self.is_reached |= self.spent + most > self.cap
        if self.is_reached:
            raise CapReached(f"the next request could pass the cap of {self.cap:,} paid tokens (--max-paid-tokens)")
        self.spent += most
        return most

    def settle(self, reserved: int, reply: Reply, is_free: bool) -> None:
        if is_free:  # Else a target that is down would use up the cap, and end the run for all.
            self.spent -= reserved
        elif reply.outcome not in UNANSWERED and reply.input_tokens and reply.output_tokens is not None:
            self.spent += reply.input_tokens + reply.output_tokens - reserved


def state_cost(plans: Iterable[tuple[Target, list[Request]]], cap: int, agreed: bool) -> None:
    paid = [(target, requests) for target, requests in plans if target.paid and requests]
    for target, requests in paid:
        say(
            f"{target.name} is paid: {len(requests):,} requests, about {sum(map(input_tokens, requests)):,} input "
            f"tokens and at most {sum(output_tokens(target, each) for each in requests):,} output tokens."
        )
    if paid:
        say(f"The run stops at {cap:,} paid tokens (--max-paid-tokens).")
        if not agreed and not (sys.stdin.isatty() and Confirm.ask("Go on?", default=False, console=REMARKS)):
            raise CommandError("nothing was sent. To agree beforehand, add --yes")
