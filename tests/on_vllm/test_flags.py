"""A `vllm serve` line, up to the point where vLLM would start."""

import json
import os
from unittest import mock

import pytest
from tokenizing import GRANITE

from strictcall.server.cli import main


@pytest.fixture
def serve(capsys):
    """What `strictcall serve` gives vLLM to start from, and what it says."""

    def serve(*flags):
        with mock.patch("vllm.AsyncLLMEngine.from_vllm_config", side_effect=RuntimeError("not now")) as start:
            assert main(["serve", GRANITE, "--engine", "vllm", "--port", "0", *flags]) == 2
        return start.call_args and start.call_args.args[0], capsys.readouterr().err.splitlines()

    with mock.patch.dict(os.environ):
        for name in ("VLLM_HOST_IP", "VLLM_NO_USAGE_STATS"):
            os.environ.pop(name, None)
        yield serve


def test_engine_flags_pass_through_and_needless_ones_get_one_line(serve):
    engine_flags = "-tp 2 --dtype half --max_model_len 2k --enforce-eager --additional-config.mine 1"
    needless = "--enable-auto-tool-choice --tool-call-parser hermes --reasoning-parser=qwen3"
    config, said = serve(*engine_flags.split(), *needless.split(), "--forced-runs", "off")
    model = config.model_config
    assert (str(model.dtype), model.max_model_len, model.enforce_eager) == ("torch.float16", 2000, True)
    assert config.parallel_config.tensor_parallel_size == 2
    assert (config.additional_config["mine"], config.additional_config["strictcall"]["forced_runs"]) == (1, "off")
    assert config.additional_config["strictcall"]["max_compile_work"] == 200_000
    assert not config.structured_outputs_config.reasoning_parser
    (line,) = [line for line in said if line.startswith("Ignoring")]
    assert "--enable-auto-tool-choice, --tool-call-parser, --reasoning-parser" in line
    assert said[-1] == "strictcall serve: vLLM did not start: not now"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--ssl-keyfile sk-secret", "--ssl-keyfile"),
        ("--api_key=sk-secret", "--api-key"),
        ("--tensor-parallel-size many", "--tensor-parallel-size"),
        ("--scheduler-cls mine.Scheduler", "--scheduler-cls"),
        ("--max-running 4", "--max-num-seqs"),
        ("--nnodes 2", "VLLM_HOST_IP"),
        ("--context-length 1000000", "max_model_len"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_named(serve, flags, cause):
    config, said = serve(*flags.split())
    assert config is None and cause in said[-1] and "sk-secret" not in said[-1]


def test_vllm_is_told_to_keep_to_this_machine(serve):
    serve("--nnodes=1", "--context-length=1000000")
    from vllm import envs
    from vllm.utils.network_utils import get_ip

    assert envs.VLLM_NO_USAGE_STATS and envs.VLLM_HOST_IP
    assert get_ip() == "127.0.0.1"


def test_another_version_is_refused(serve):
    with mock.patch("vllm.__version__", "0.37.0"):
        assert "needs vLLM 0.36.0, not 0.37.0" in serve()[1][-1]


def test_a_headless_node_gets_our_scheduler(serve):
    with mock.patch("os.execv", side_effect=SystemExit) as become, pytest.raises(SystemExit):
        serve("--headless", "--dtype=float32", "--min-forced-run=4", "-dp", "2")
    *_, command = become.call_args.args
    assert command[3:9] == ["serve", GRANITE, "--headless", "--dtype=float32", "-dp", "2"]
    assert json.loads(command[-1])["strictcall"]["min_forced_run"] == 4
