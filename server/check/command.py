"""The command: one line for each tool or response format, and an exit status for CI."""

import argparse
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from strictcall.grammars import Choice, SchemaError, check, warm_up
from strictcall.grammars.schema.budget import MAX_COMPILE_WORK
from strictcall.grammars.validation import validator_for
from strictcall.models.call_grammar import arguments_schema
from strictcall.models.conversation import Conversation, Tool
from strictcall.models.errors import BadRequest
from strictcall.models.turn_grammar import callable_tools, reply_schema
from strictcall.server.check.documents import Skipped, Subject, UnknownShape, find_subjects
from strictcall.server.errors import ApiError, CommandError, printable
from strictcall.server.jsontext import parse_json


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: Literal["enforced", "guarded", "refused", "skipped"]
    detail: str = ""
    seconds: float | None = None


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="strictcall check",
        description="Say of each schema whether it is enforced, guarded (where) or refused (why). Needs no model.",
        epilog="Exit status: 0 if nothing is refused, 1 if something is, 2 if the file cannot be read.",
    )
    parser.add_argument("file", metavar="FILE", help="JSON: a schema, a list of tools or a request; - for stdin")
    parser.add_argument("--max-compile-work", type=int, default=MAX_COMPILE_WORK, metavar="N", help="as the server's")
    options = parser.parse_args(arguments)
    subjects, max_work = read_subjects(options.file), options.max_compile_work

    warm_up()
    tools = defaultdict(list)
    for subject in subjects:
        if isinstance(subject, Tool):
            tools[subject.name].append(subject)
    verdicts = [judge(subject, tools, max_work) for subject in subjects]
    passed = (subject for subject, verdict in zip(subjects, verdicts, strict=True) if verdict.outcome != "refused")
    verdicts += judge_together([subject for subject in passed if isinstance(subject, Tool)], max_work)
    report(verdicts)
    return int(any(verdict.outcome == "refused" for verdict in verdicts))


def read_subjects(file: str) -> list[Subject]:
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        return find_subjects(parse_json(data))
    except OSError as error:
        problem = str(error.strerror)
    except ApiError as error:
        problem = f"{error.param}: {error}" if error.param else str(error)
    except UnknownShape as error:
        problem = str(error)
    raise CommandError(printable(f"{file}: {problem}"))


def judge(subject: Subject, tools_by_name: dict[str, list[Tool]], max_work: int) -> Verdict:
    if isinstance(subject, Skipped):
        return Verdict(subject.name, "skipped", "it has no JSON Schema")
    started = time.perf_counter()
    try:
        if isinstance(subject, Tool):
            callable_tools(Conversation((), tuple(tools_by_name[subject.name])))  # refuses a bad or a repeated name
        guards = check(arguments_schema(subject) if isinstance(subject, Tool) else reply_schema(subject), max_work)
        validator_for(subject.schema)  # the server also refuses what its final check could not read
    except (BadRequest, SchemaError) as error:
        return Verdict(subject.name, "refused", str(error), time.perf_counter() - started)
    seconds = time.perf_counter() - started
    if guards:
        places = ", ".join(f"'{guard.keyword}' at #{guard.pointer}" for guard in guards)
        return Verdict(subject.name, "guarded", places, seconds)
    # Said aloud, because a misspelt "parameters" looks like this.
    is_bare = isinstance(subject, Tool) and subject.schema == Tool(subject.name).schema
    return Verdict(subject.name, "enforced", "it takes no arguments" if is_bare else "", seconds)


def judge_together(tools: list[Tool], max_work: int) -> list[Verdict]:
    """The server also limits the work of all of a request's tools."""
    try:
        if len(tools) > 1:
            check(Choice(tuple(map(arguments_schema, tools))), max_work)
    except SchemaError as error:
        return [Verdict("(all tools)", "refused", error.reason)]
    return []


def report(verdicts: list[Verdict]) -> None:
    width = min(max(len(verdict.name) for verdict in verdicts), 40)
    for verdict in verdicts:
        took = "" if verdict.seconds is None else f"{verdict.seconds * 1000:.2f} ms"
        print(printable(f"{verdict.name:<{width}}  {verdict.outcome:<8}  {took:>10}  {verdict.detail}".rstrip()))
    counts = Counter(verdict.outcome for verdict in verdicts)
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
