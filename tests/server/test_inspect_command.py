"""`strictcall inspect`, on real tokenizers."""

import pytest
from tokenizing import GRANITE, SMOLLM2, load_tokenizer

from strictcall.server.cli import main


def test_it_shows_the_family_the_markers_a_prompt_and_a_call(capsys):
    assert main(["inspect", GRANITE]) == 0
    report = " ".join(capsys.readouterr().out.split())
    assert report.startswith("Family: granite4 Evidence: the template writes calls exactly")
    assert '"<tool_call>" added token 100270' in report
    assert '"<|end_of_text|>" control token 100257 (a stop)' in report
    assert "<|start_of_role|>user<|end_of_role|>What is the weather" in report
    assert report.endswith('{"name": "get_weather", "arguments": {"city": "Oslo", "days": 2}} </tool_call>')


def test_a_forced_familys_markers_are_shown_as_text(capsys):
    assert main(["inspect", SMOLLM2, "--family", "qwen3-coder"]) == 0
    report = " ".join(capsys.readouterr().out.split())
    assert "the template does not write this format" in report
    assert '"<tool_call>" text, 5 tokens' in report
    assert "<parameter=days> 2 </parameter>" in report


def test_an_unknown_format_says_how_to_choose_one(capsys, templates, tmp_path):
    load_tokenizer(SMOLLM2, templates["olmo3_instruct"]).save_pretrained(tmp_path)
    assert main(["inspect", str(tmp_path)]) == 1
    assert "--family takes" in capsys.readouterr().out


@pytest.mark.parametrize(("arguments", "cause"), [(["./nowhere"], "not a folder"), ([GRANITE, "--family", "x"], "'x'")])
def test_what_cannot_be_read_is_one_line(capsys, arguments, cause):
    assert main(["inspect", *arguments]) == 2
    assert cause in capsys.readouterr().err
