"""From a hub name or a folder to the parts of a `Model`. No code from the model's repository is run unasked."""

from collections.abc import Callable
from importlib.util import find_spec

import torch

from strictcall.grammars import Compiler, Vocabulary
from strictcall.models.embedded import launch as embedded
from strictcall.models.engine import Engine
from strictcall.models.families import HOW_TO_CHOOSE
from strictcall.models.prompt import Prompter
from strictcall.models.settings import ModelSettings
from strictcall.models.tokenizer import source_of
from strictcall.models.vllm import launch as vllm


def load(
    name: str, settings: ModelSettings, progress: Callable[[str], None]
) -> tuple[str, Prompter, Vocabulary, Compiler, Engine]:
    source = source_of(name, settings.family)
    if engine_name(settings) == "vllm":
        alias, prompter, compiler, engine = vllm.load(source, settings, progress)
    else:
        alias, prompter, compiler, engine = None, *embedded.load(source, settings, progress)
    if prompter.family is not None:
        progress(f"Tool-call format: {prompter.family.name}")
    else:
        progress(f"Tool-call format: unknown, as {prompter.evidence}. Tools are refused. {HOW_TO_CHOOSE}")
    return alias or name, prompter, compiler.vocabulary, compiler, engine


def engine_name(settings: ModelSettings) -> str:
    # Counting devices, unlike asking whether one is available, does not start CUDA in this process.
    return settings.engine or ("vllm" if find_spec("vllm") and torch.cuda.device_count() else "embedded")
