"""From our settings and vLLM's own flags to a running vLLM. It is imported late, once its environment is set."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NoReturn

from strictcall.grammars import Compiler
from strictcall.models.engine import Engine
from strictcall.models.errors import LoadError, explained
from strictcall.models.prompt import Prompter
from strictcall.models.settings import ModelSettings
from strictcall.models.tokenizer import load_tokenizer, new_compiler
from strictcall.models.vllm.order import KEY

VERSION, CPU_VERSION = "0.36.0", "0.32.0"
SCHEDULER = "strictcall.models.vllm.scheduler.create"

ENVIRONMENT = {
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",  # As `vllm serve` does: CUDA and threads do not survive a fork.
    "VLLM_NO_USAGE_STATS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # vLLM would probe NVIDIA's server, and FlashInfer would fetch kernels from it.
    "FLASHINFER_CUBINS_REPOSITORY": "",
    "FLASHINFER_NO_DOWNLOAD": "1",
}
# Without an address, vLLM finds its own by opening a socket towards a public DNS server.
ONE_NODE_ENVIRONMENT = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}

NEEDLESS_SWITCHES = ("--enable-auto-tool-choice", "--enable-prompt-tokens-details", "--disable-fastapi-docs")
NEEDLESS_OPTIONS = (
    "--tool-call-parser",
    "--tool-parser-plugin",
    "--tool-strict-level",
    "--reasoning-parser",
    "--reasoning-parser-plugin",
    "--structured-outputs-config",
)
# Engine flags that would replace our scheduler, break it, or be read only by vLLM's own HTTP server.
REFUSED = ("scheduler_cls", "override_generation_config", "return_sampling_mask")
EMBEDDED_SETTINGS = {
    "device": "the variable CUDA_VISIBLE_DEVICES",
    "max_running": "--max-num-seqs",
    "prompt_chunk": "--max-num-batched-tokens",
    "prefix_cache_bytes": "--gpu-memory-utilization",
    "guesses": "--speculative-config",
}


def load(
    source: str, settings: ModelSettings, progress: Callable[[str], None]
) -> tuple[str | None, Prompter, Compiler, Engine]:
    """The name to serve the model under, if the flags give one, and its parts."""
    arguments = _parse(source, settings, progress)
    from vllm import AsyncEngineArgs, AsyncLLMEngine
    from vllm.usage.usage_lib import UsageContext

    from strictcall.models.vllm.engine import VllmEngine

    with explained(f"vLLM cannot serve {source}"):
        # The usage context picks the default batch sizes. These are those of `vllm serve`.
        config = AsyncEngineArgs.from_cli_args(arguments).create_engine_config(UsageContext.OPENAI_API_SERVER)
    progress("Preparing the vocabulary")
    prompter, compiler = load_grammars(config.model_config, settings)
    progress("Starting vLLM")
    with explained("vLLM did not start"):
        llm = AsyncLLMEngine.from_vllm_config(
            config, enable_log_requests=arguments.enable_log_requests, disable_log_stats=arguments.disable_log_stats
        )
    name = arguments.served_model_name[0] if arguments.served_model_name else None
    return name, prompter, compiler, VllmEngine(llm, compiler.vocabulary.stop_tokens)


def run_headless(source: str, settings: ModelSettings, progress: Callable[[str], None]) -> NoReturn:
    """Becomes `vllm serve --headless`, with our scheduler, for a node that works for another's server."""
    arguments = _parse(source, settings, progress)
    ours = ["--scheduler-cls", SCHEDULER, "--additional-config", json.dumps(arguments.additional_config)]
    command = ["-m", "vllm.entrypoints.cli.main", "serve", source, "--headless", *_flags(settings), *ours]
    os.execv(sys.executable, [sys.executable, *command])


def load_grammars(model_config: Any, settings: ModelSettings) -> tuple[Prompter, Compiler]:
    """The server's process and each of vLLM's schedulers call this, and so agree on the vocabulary."""
    hub_options = {"revision": model_config.tokenizer_revision, "token": model_config.hf_token}
    tokenizer = load_tokenizer(model_config.tokenizer, model_config.trust_remote_code, **hub_options)
    prompter = Prompter(tokenizer, model_config.model, settings.family)
    stops = model_config.try_get_generation_config().get("eos_token_id")
    return prompter, new_compiler(tokenizer, prompter, stops, model_config.get_vocab_size(), settings)


def _parse(source: str, settings: ModelSettings, progress: Callable[[str], None]) -> argparse.Namespace:
    """vLLM's arguments. This also sets its environment."""
    for name, instead in EMBEDDED_SETTINGS.items():
        if getattr(settings, name) != getattr(ModelSettings, name):
            raise LoadError(f"{_flag(name)} is for --engine embedded. With vLLM, use {instead}")
    _import_vllm()
    parser = _parser()
    with explained("cannot read the flags"):
        arguments = parser.parse_args(["--model", source, *_flags(settings)])
    if refused := [name for name in REFUSED if getattr(arguments, name)]:
        raise LoadError(f"strictcall cannot honour vLLM's {_flag(refused[0])}")
    if needless := [flag for flag in NEEDLESS_SWITCHES + NEEDLESS_OPTIONS if getattr(arguments, flag)]:
        progress(f"Ignoring {', '.join(needless)}: strictcall needs no such setting")

    uses_ray = "ray" in (arguments.distributed_executor_backend, arguments.data_parallel_backend)
    if not (uses_ray or arguments.nnodes > 1 or arguments.data_parallel_address or arguments.kv_transfer_config):
        _set_defaults(ONE_NODE_ENVIRONMENT)
    elif not os.environ.get("VLLM_HOST_IP"):
        raise LoadError("across nodes, set the variable VLLM_HOST_IP on each to its address on their private network")

    for_scheduler = ("family", "grammar_cache_bytes", "max_compile_work", "forced_runs", "min_forced_run")
    arguments.additional_config |= {KEY: {name: getattr(settings, name) for name in for_scheduler}}
    arguments.scheduler_cls = SCHEDULER
    return arguments


def _import_vllm() -> None:
    if not find_spec("vllm"):
        raise LoadError("vLLM is not installed. In strictcall's folder, run: pip install '.[vllm]'")
    _set_defaults(ENVIRONMENT)
    import vllm
    from vllm.platforms import current_platform

    found = vllm.__version__.partition("+")[0]
    if found != VERSION and not (found == CPU_VERSION and current_platform.is_cpu()):
        raise LoadError(f"strictcall needs vLLM {VERSION}, not {found}. Install that, or use --engine embedded")


def _parser() -> argparse.ArgumentParser:
    from vllm import AsyncEngineArgs
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    class Parser(FlexibleArgumentParser):
        def error(self, message: str) -> NoReturn:
            if message.startswith("unrecognized arguments"):  # Their values are left out, as one may be a key.
                flags = " ".join(re.findall(r" (-[\w.-]+)", message)) or "a stray word"
                message = f"{flags}: unknown. Those of vLLM's engine pass through, but not those of its HTTP server"
            raise ValueError(message)

    parser = AsyncEngineArgs.add_cli_args(Parser(conflict_handler="resolve"))
    # Each is stored under a name that vLLM does not read.
    for flag in NEEDLESS_SWITCHES + NEEDLESS_OPTIONS:
        parser.add_argument(flag, dest=flag, action="store_true" if flag in NEEDLESS_SWITCHES else "store")
    return parser


def _flags(settings: ModelSettings) -> list[str]:
    shared = {"--dtype": settings.dtype, "--max-model-len": settings.context_length}
    return [*(f"{flag}={value}" for flag, value in shared.items() if value), *settings.vllm_flags]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _set_defaults(environment: dict[str, str]) -> None:
    for name, value in environment.items():
        os.environ.setdefault(name, value)
