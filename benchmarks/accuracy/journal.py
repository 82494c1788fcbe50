"""Replies are written down as they come, so that a run can go on where it was stopped."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from strictcall.benchmarks.reply import UNANSWERED, Reply
from strictcall.benchmarks.request import Request
from strictcall.benchmarks.targets import Target


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.replies: dict[str, Reply] = {}
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with suppress(ValueError):  # A run that was killed may have left half a line.
                entry = json.loads(line)
                self.replies[entry["key"]] = Reply.model_validate(entry["reply"])

    def get(self, target: Target, request: Request) -> Reply | None:
        return self.replies.get(key_of(target, request))

    def lacks(self, target: Target, request: Request) -> bool:
        """A 400 is tried again too, since that is how some APIs answer a wrong key or an empty account."""
        if (reply := self.get(target, request)) is None:
            return True
        return reply.outcome in UNANSWERED or (reply.outcome == "refused" and not (reply.text or reply.input_tokens))

    def add(self, target: Target, request: Request, reply: Reply) -> None:
        self.replies[key := key_of(target, request)] = reply
        with self.path.open("a") as file:  # The line break comes first, to end any half line.
            file.write("\n" + json.dumps({"key": key, "reply": reply.model_dump()}))


def key_of(target: Target, request: Request) -> str:
    """A reply is reused only for the same request to the same target. A server may come back at another address."""
    asked = [target.model_dump(include={"name", "api", "model", "strict", "extra"}), request.model_dump()]
    return hashlib.sha256(json.dumps(asked).encode()).hexdigest()
