"""From our settings to a running embedded engine."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from strictcall.grammars import Compiler
from strictcall.models.embedded.costs import PassCost
from strictcall.models.embedded.engine import EmbeddedEngine
from strictcall.models.embedded.flat import FlatNetwork, best_network
from strictcall.models.embedded.layers import has_bfloat16
from strictcall.models.engine import Engine
from strictcall.models.errors import LoadError, explained
from strictcall.models.prompt import Prompter
from strictcall.models.prompt_tokens import CACHE_BYTES
from strictcall.models.settings import ModelSettings
from strictcall.models.tokenizer import load_tokenizer, new_compiler

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def load(source: str, settings: ModelSettings, progress: Callable[[str], None]) -> tuple[Prompter, Compiler, Engine]:
    if settings.vllm_flags:
        raise LoadError(f"unknown option {settings.vllm_flags[0].partition('=')[0]}. vLLM's flags need --engine vllm")
    device = _device(settings)
    if settings.dtype is not None and settings.dtype not in DTYPES:
        raise LoadError(f"unknown dtype {settings.dtype!r}; choose one of: {', '.join(DTYPES)}")
    progress(f"Loading the tokenizer of {source}")
    tokenizer = load_tokenizer(source)
    prompter = Prompter(tokenizer, source, settings.family, min(CACHE_BYTES, settings.prefix_cache_bytes))

    progress(f"Loading the weights on {device}")
    with explained(f"cannot load the weights of {source}"):
        dtype = DTYPES[settings.dtype] if settings.dtype else _best_dtype(source, device)
        weights = AutoModelForCausalLM.from_pretrained(source, dtype=dtype, trust_remote_code=False)
        network = best_network(weights.to(device))
        if isinstance(network, FlatNetwork) and device.type == "cpu":
            network.pack()
    context_length = _context_length(weights.config, settings)

    progress("Preparing the vocabulary")
    compiler = new_compiler(tokenizer, prompter, weights.generation_config.eos_token_id, network.width, settings)
    return prompter, compiler, EmbeddedEngine(network, PassCost.measure(network), compiler, context_length, settings)


def _device(settings: ModelSettings) -> torch.device:
    with explained(f"cannot use the device {settings.device!r}"):
        device = torch.device(settings.device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        torch.zeros(1, device=device)
    return device


def _best_dtype(source: str, device: torch.device) -> torch.dtype | str:
    """The checkpoint's own, but for a CPU that has no instructions for it: there it is slower than float32."""
    own = AutoConfig.from_pretrained(source, trust_remote_code=False).dtype
    is_native = own == torch.bfloat16 and has_bfloat16()
    return "auto" if device.type != "cpu" or is_native else torch.float32


def _context_length(config: Any, settings: ModelSettings) -> int:
    own = getattr(config.get_text_config(decoder=True), "max_position_embeddings", None)
    if settings.context_length is None and own is None:
        raise LoadError("the model does not state its context length, so it must be set")
    if settings.context_length and own and settings.context_length > own:
        raise LoadError(f"a context length of {settings.context_length} is more than the model's {own}")
    return settings.context_length or own or 0
