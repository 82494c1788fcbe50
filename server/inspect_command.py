"""`strictcall inspect`: how a model's tool calls are written and read, without loading its weights."""

import argparse

from strictcall.models.errors import LoadError
from strictcall.server.errors import CommandError


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="strictcall inspect",
        description="Show a model's family and the evidence for it, its markers, a prompt and a call.",
        epilog="Exit status: 0 if the format is known, 1 if it is not, 2 if the model or the row cannot be read.",
    )
    parser.add_argument("model", metavar="MODEL", help="a hub name or a folder")
    parser.add_argument("--family", help="a family's name, or a file that holds a row; detected by default")
    parser.add_argument("--trust-remote-code", action="store_true", help="run the code of the model's tokenizer")
    options = parser.parse_args(arguments)

    from strictcall.models.inspection import inspect_model  # It takes seconds, which --help should not wait for.

    try:
        is_known, report = inspect_model(options.model, options.family, options.trust_remote_code)
    except LoadError as error:
        raise CommandError(error) from error
    print(report)
    return int(not is_known)
