"""From a model's tokenizer to its prompter and its grammar compiler, whichever engine runs the weights."""

import os
from pathlib import Path
from typing import Any

import huggingface_hub.constants
from transformers import AutoTokenizer

from strictcall.grammars import Compiler, Vocabulary
from strictcall.models.errors import LoadError, explained
from strictcall.models.families import find_family
from strictcall.models.prompt import Prompter
from strictcall.models.settings import ModelSettings


def source_of(name: str, family: str | None) -> str:
    """The hub name or the folder. What is wrong with it or the family is reported before anything is downloaded."""
    # The hub is asked for the model's files, and is neither told about this machine nor asked to convert them.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

    if family is not None:
        find_family(family)
    source = os.path.expanduser(name)
    if (os.path.isabs(source) or source.startswith(".")) and not Path(source).is_dir():
        raise LoadError(f"{name} is not a folder")
    return source


def load_tokenizer(source: str, trust_remote_code: bool = False, **hub_options: Any) -> Any:
    with explained(f"cannot load the tokenizer of {source}"):
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=trust_remote_code, **hub_options)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise LoadError(f"{source} has no tokenizer.json, and its tokenizer cannot be converted to one")
    return tokenizer


def new_compiler(
    tokenizer: Any, prompter: Prompter, configured_stops: int | list[int] | None, width: int, settings: ModelSettings
) -> Compiler:
    """`width` is the model's number of logits."""
    with explained(f"cannot use the vocabulary of {tokenizer.name_or_path}"):
        vocabulary = Vocabulary.from_tokenizer(tokenizer, stop_tokens(tokenizer, prompter, configured_stops), width)
    vocabulary.encode("")  # Loads the tokenizer that splits forced runs, so that no step waits for that.
    return Compiler(vocabulary, settings.grammar_cache_bytes, settings.max_compile_work)


def stop_tokens(tokenizer: Any, prompter: Prompter, configured: int | list[int] | None) -> set[int]:
    """Those that the model's files name, and those that they often omit: its template's and its family's."""
    named = configured if isinstance(configured, list) else [configured]
    texts = (*prompter.controls.split(prompter.template.ending)[:1], *(prompter.family.stop if prompter.family else ()))
    ending = map(prompter.controls.ids.get, texts)
    return {token for token in (*named, tokenizer.eos_token_id, *ending) if isinstance(token, int)}
