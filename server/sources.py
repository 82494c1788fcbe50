"""Reading the settings from flags, variables and the file. Whatever is unknown or wrong is named."""

import os
import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import CliSettingsSource, EnvSettingsSource, SettingsError

from strictcall.server.errors import CommandError, param_at, printable
from strictcall.server.section import with_underscores
from strictcall.server.settings import Settings

PREFIX = "STRICTCALL_"
ONLY_IN_FILE = ("keys", "policies")
# Kubernetes sets these in every pod, for each service whose name begins with ours.
SERVICE_LINK = re.compile(r"(\w+_)?(service_(host|port\w*)|port_\d+_tcp\w*)=.*|(\w+_)?port=tcp://.*")


def read_settings(arguments: list[str]) -> Settings:
    check_variables()
    try:
        given = EnvSettingsSource(Settings)() | read_flags(arguments)
    except SettingsError as error:
        raise CommandError(error) from None
    from_file = read_file(Path(given["settings"]).expanduser()) if "settings" in given else {}
    try:
        settings = Settings(**from_file | given)
    except ValidationError as errors:
        # A misspelt name is often the cause of a missing one.
        fault = min(errors.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    else:
        if not settings.model:
            raise CommandError("name a model: strictcall serve MODEL")
        return settings

    reason = "there is no such setting here" if fault["type"] == "extra_forbidden" else fault["msg"]
    if fault["loc"]:
        name, place = str(fault["loc"][0]), param_at(step for step in fault["loc"] if step != "[key]")
        as_given = as_flag(name) + str(place).removeprefix(name)
        reason = f"{as_given}: {reason}" if name in given else f"{given['settings']}: {place}: {reason}"
    raise CommandError(printable(reason.replace("Value error, ", "")))


def read_flags(arguments: list[str]) -> dict[str, Any]:
    """Each of these slips would else drop keys or rules without a word."""
    names = [argument.partition("=")[0] for argument in arguments]
    if names.count("--settings") > 1:
        raise CommandError("--settings is given twice, but only one file is read")
    for name in ONLY_IN_FILE:
        if f"--{name}" in names:
            raise CommandError(f"--{name}: there is no such flag. Use --settings")
    flags = CliSettingsSource[Any](Settings, cli_parse_args=arguments)()
    for name, value in flags.items():
        if value is None:  # most often a script's failed look-up
            raise CommandError(f"{as_flag(name)}: must not be null")
    return {name: value for name, value in flags.items() if value != []}


def as_flag(name: str) -> str:
    return f"--{name.replace('_', '-')} ({PREFIX}{name.upper()})"


def check_variables() -> None:
    known = [PREFIX + name.upper() for name in (*Settings.model_fields, "cache_dir") if name not in ONLY_IN_FILE]
    for name, value in os.environ.items():
        is_ours = name.upper().startswith(PREFIX) and not SERVICE_LINK.fullmatch(f"{name}={value}".lower())
        if is_ours and name.upper() not in known:
            raise CommandError(unknown(name, known, PREFIX))


def read_file(path: Path) -> dict[str, Any]:
    try:
        table = with_underscores(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise CommandError(f"cannot read the settings in {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise CommandError(f"{path} is not UTF-8 at byte {error.start}: save it as UTF-8") from None
    except ValueError as error:
        raise CommandError(f"{path} is not valid TOML: {error}") from None
    known = {name: field.annotation for name, field in Settings.model_fields.items() if name != "settings"}
    for name, value in table.items():
        if name not in known:
            raise CommandError(f"{path}: {unknown(name, known)}")
        if isinstance(value, bool) and known[name] is not bool:  # it would pass as the number 1
            raise CommandError(f"{path}: {name}: this setting is not true or false")
        if isinstance(value, str) and re.fullmatch(r"\$\w+|.*\$\{\w+.*\}.*", value):  # as a key, anyone could guess it
            raise CommandError(f"{path}: {name}: variables are not expanded here. Set {PREFIX}{name.upper()} instead")
    return table


def unknown(name: str, known: Iterable[str], prefix: str = "") -> str:
    close = get_close_matches(name.removeprefix(prefix), [each.removeprefix(prefix) for each in known], 1)
    return f"{printable(name)}: there is no such setting" + (f". Did you mean {prefix}{close[0]}?" if close else "")
