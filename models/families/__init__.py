"""The families in `table.toml`, and an operator's own row, which is a file of the same kind."""

import tomllib
from pathlib import Path
from typing import Any

from jinja2 import Environment, TemplateSyntaxError
from pydantic import ValidationError

from strictcall.grammars import FreeText, check
from strictcall.models.errors import LoadError, explained
from strictcall.models.families.row import Family, PastCall, Thinking

__all__ = ["FAMILIES", "HOW_TO_CHOOSE", "Family", "PastCall", "Thinking", "find_family"]


def _read_rows(path: Path, known: dict[str, Family]) -> dict[str, Family]:
    rows: dict[str, Family] = {}
    for name, fields in tomllib.loads(path.read_text("utf-8-sig")).items():
        if not isinstance(fields, dict):
            raise ValueError(f"{name!r} stands before the row's heading, such as [my-family]")
        if not {"call", "like"} & {*fields} and any(isinstance(each, dict) for each in fields.values()):
            raise ValueError(f'a name with a dot needs quotes, as in ["{name}.1"]')
        try:
            rows[name] = Family.model_validate(
                _inherited(fields.pop("like", None), known | rows) | fields | {"name": name}
            )
        except ValidationError as error:
            fault = error.errors()[0]
            raise ValueError(": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"])))) from None
    return rows


def _inherited(like: Any, known: dict[str, Family]) -> dict[str, Any]:
    """A row takes over how another writes, but not how it is recognised."""
    if like is None:
        return {}
    if str(like) not in known:
        raise ValueError(f"like: there is no family {like!r}")
    return dict(known[like]) | {"hint": "", "fingerprint": ""}


FAMILIES = _read_rows(Path(__file__).with_name("table.toml"), {})
HOW_TO_CHOOSE = f"--family takes a .toml file that holds a new row, or one of: {', '.join(FAMILIES)}"


def find_family(name_or_file: str) -> Family:
    if name_or_file in FAMILIES:
        return FAMILIES[name_or_file]
    path = Path(name_or_file).expanduser()
    if path.suffix.lower() != ".toml" and not path.is_file():
        raise LoadError(f"unknown family {name_or_file!r}; {HOW_TO_CHOOSE}")
    with explained(f"cannot use the row in {name_or_file}"):
        rows = list(_read_rows(path, FAMILIES).values())
        if len(rows) != 1:
            raise ValueError(f"it must hold one row, not {len(rows)}")
        _check_programs(rows[0])
    return rows[0]


def _check_programs(row: Family) -> None:
    """Patterns and templates are otherwise first read when a request needs them."""
    with explained("start"):
        check(FreeText(row.markers, row.start))
    for field in ("instructions", "query", "template"):
        try:
            Environment(extensions=["jinja2.ext.loopcontrols"]).parse(getattr(row, field))
        except TemplateSyntaxError as error:
            raise ValueError(f"{field}, line {error.lineno}: {error.message}") from error
