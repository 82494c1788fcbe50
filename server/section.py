"""What the sections of the settings are made of. A part of the server can keep its section beside its code."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic_settings import NoDecode


def split_names(names: Any) -> Any:
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        names = ",".join(names)
    return names.lower().replace(",", " ").split() if isinstance(names, str) else names


Names = Annotated[list[str], NoDecode, BeforeValidator(split_names)]
File = Annotated[Path, AfterValidator(Path.expanduser)]


class Section(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)  # they are the text of --help


class Table(BaseModel):
    """One of the settings file's own: a key, or a policy."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _spelt_either_way(cls, table: Any) -> Any:
        return with_underscores(table) if isinstance(table, dict) else table


def with_underscores(table: dict[str, Any]) -> dict[str, Any]:
    """A file may spell a name as its flag does."""
    for name in table:
        if "-" in name and name.replace("-", "_") in table:
            raise ValueError(f"{name} is set twice, once as {name.replace('-', '_')}")
    return {name.replace("-", "_"): value for name, value in table.items()}
