"""From a hub name or a folder to the parts of a `Model`. No code from the model's repository is ever run."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub.constants
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from strictcall.grammars import Compiler, Vocabulary
from strictcall.models.embedded import EmbeddedEngine
from strictcall.models.engine import Engine
from strictcall.models.errors import LoadError
from strictcall.models.families import FAMILIES
from strictcall.models.network import Network
from strictcall.models.prompt import Prompter
from strictcall.models.settings import ModelSettings

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def load(
    name: str, settings: ModelSettings, progress: Callable[[str], None]
) -> tuple[Prompter, Vocabulary, Compiler, Engine]:
    # The hub is asked for the model's files, and is neither told about this machine nor asked to convert them.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

    if settings.family is not None and settings.family not in FAMILIES:
        raise LoadError(f"unknown family {settings.family!r}; choose one of: {', '.join(FAMILIES)}")
    device, dtype = _placement(settings)
    source = os.path.expanduser(name)
    if (os.path.isabs(source) or source.startswith(".")) and not Path(source).is_dir():
        raise LoadError(f"{name} is not a folder")

    progress(f"Loading the tokenizer of {name}")
    with _explained(f"cannot load the tokenizer of {name}"):
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    if not tokenizer.chat_template:
        raise LoadError(f"{name} has no chat template; serve an instruction-tuned model")
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise LoadError(f"{name} has no tokenizer.json, and its tokenizer cannot be converted to one")
    prompter = Prompter(tokenizer, name, settings.family)
    if prompter.family is not None:
        progress(f"Tool-call format: {prompter.family.name}")
    else:
        progress(f"Tool-call format: unknown, so tools are refused. Name its family if it is in {', '.join(FAMILIES)}")

    progress(f"Loading the weights on {device}")
    with _explained(f"cannot load the weights of {name}"):
        weights = AutoModelForCausalLM.from_pretrained(source, dtype=dtype, trust_remote_code=False)
        network = Network(weights.to(device))
    context_length = _context_length(weights.config, settings)

    progress("Preparing the vocabulary")
    stops = stop_tokens(tokenizer, prompter, weights.generation_config.eos_token_id)
    with _explained(f"cannot use the vocabulary of {name}"):
        vocabulary = Vocabulary.from_tokenizer(tokenizer, stop_tokens=stops, width=network.width)
    compiler = Compiler(vocabulary, cache_bytes=settings.grammar_cache_bytes)
    return prompter, vocabulary, compiler, EmbeddedEngine(network, vocabulary, compiler, context_length, settings)


def stop_tokens(tokenizer: Any, prompter: Prompter, configured: int | list[int] | None) -> set[int]:
    """Those that the model's files name, and the one that its template ends a turn with, which they often omit."""
    named = configured if isinstance(configured, list) else [configured]
    ending = prompter.controls.split(prompter.template.ending)[:1]
    return {token for token in (*named, tokenizer.eos_token_id, *ending) if isinstance(token, int)}


def _placement(settings: ModelSettings) -> tuple[torch.device, torch.dtype | str]:
    with _explained(f"cannot use the device {settings.device!r}"):
        device = torch.device(settings.device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        torch.zeros(1, device=device)
    if settings.dtype is None:
        return device, torch.float32 if device.type == "cpu" else "auto"
    if settings.dtype not in DTYPES:
        raise LoadError(f"unknown dtype {settings.dtype!r}; choose one of: {', '.join(DTYPES)}")
    return device, DTYPES[settings.dtype]


def _context_length(config: Any, settings: ModelSettings) -> int:
    own = getattr(config.get_text_config(decoder=True), "max_position_embeddings", None)
    if settings.context_length is None and own is None:
        raise LoadError("the model does not state its context length, so it must be set")
    if settings.context_length and own and settings.context_length > own:
        raise LoadError(f"a context length of {settings.context_length} is more than the model's {own}")
    return settings.context_length or own or 0


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub, transformers, safetensors and torch each raise their own kinds.
        raise LoadError(f"{what}: {error}") from error
