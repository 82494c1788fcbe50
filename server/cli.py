"""The `strictcall` command. Each subcommand is imported only when it runs, so that none waits for another's imports."""

import argparse
import sys
from importlib import import_module

from strictcall.server.errors import CommandError

COMMANDS = {
    "serve": ("strictcall.server.serve", "serve a model over the OpenAI, Anthropic and Gemini APIs"),
    "key": ("strictcall.server.access.keys", "make a named key for the settings file"),
    "check": ("strictcall.server.check.command", "say whether the schemas in a file can be enforced"),
    "inspect": ("strictcall.server.inspect_command", "show how a model's tool calls are written and read"),
    "bench": ("strictcall.benchmarks.command", "measure the accuracy and speed of a server"),
}


class ShowVersion(argparse.Action):
    """Looks the version up only when asked: that takes longer than all the rest of `--help`."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print("strictcall", version("strictcall"))
        parser.exit()


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="strictcall", description="Tool calls that satisfy their JSON Schema.")
    parser.add_argument("--version", action=ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    known, arguments = parser.parse_known_args(argv)

    module, _ = COMMANDS[known.command]
    try:
        return import_module(module).main(arguments)
    except CommandError as error:
        print(f"strictcall {known.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
