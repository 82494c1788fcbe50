"""What the sections of the settings are made of. A part of the server can keep its section beside its code."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict
from pydantic_settings import NoDecode


def split_names(names: Any) -> Any:
    return names.lower().replace(",", " ").split() if isinstance(names, str) else names


Names = Annotated[list[str], NoDecode, BeforeValidator(split_names)]


class Section(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)  # they are the text of --help
