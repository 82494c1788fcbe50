"""The legacy Completions API."""

import json

import pytest
from openai.types import Completion
from serving import conform, error_of

from strictcall.server.limits import Limits

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")  # as the SDK calls this API


def complete(server, prompt="Once", **fields):
    raw = server.sdk.completions.with_raw_response.create(model="any", prompt=prompt, **fields)
    conform(body := json.loads(raw.content), "CreateCompletionResponse")
    return Completion.model_validate(body, strict=True)


def test_text_goes_in_with_no_template_and_a_stream_says_the_same(server):
    server.play(" upon a time. The end")
    whole = complete(server, stop=".", echo=True)
    assert (whole.choices[0].text, whole.choices[0].finish_reason) == ("Once upon a time", "stop")
    assert server.engine.prompts[-1] == "Once"
    asked = {"stop": ".", "echo": True, "stream_options": {"include_usage": True}}
    *chunks, last = server.sdk.completions.create(model="any", prompt="Once", stream=True, **asked)
    assert "".join(chunk.choices[0].text for chunk in chunks) == "Once upon a time"
    assert [chunk.choices[0].finish_reason for chunk in chunks][-2:] == [None, "stop"]
    assert (last.choices, last.usage) == ([], whole.usage)


def test_the_default_limit_is_openais(server):
    server.play(" word" * 50)
    whole = complete(server)
    assert (whole.usage.completion_tokens, whole.choices[0].finish_reason) == (16, "length")


def test_each_prompt_gets_its_choices_in_order(server):
    server.play(" one two three", " a", " b", " c")
    whole = complete(server, ["Once", "Twice upon"], n=2)
    assert [(choice.index, choice.text) for choice in whole.choices] == [
        *enumerate([" one two three", " a", " b", " c"])
    ]
    assert server.engine.prompts[-4:] == ["Once", "Once", "Twice upon", "Twice upon"]
    assert whole.usage.prompt_tokens == sum(len(job.prompt) for job in server.engine.jobs[-4::2])


def test_a_prompt_can_be_token_ids(server):
    complete(server, [10, 11])
    complete(server, [[12], [13, 14]])
    assert [job.prompt for job in server.engine.jobs[-3:]] == [(10, 11), (12,), (13, 14)]


def test_logprobs_have_the_legacy_shape(server):
    server.play(" p\u00e5 tid")
    choice = complete(server, logprobs=2).choices[0]
    text, logprobs = "Once" + choice.text, choice.logprobs
    assert "".join(logprobs.tokens) == choice.text and set(logprobs.token_logprobs) == {-0.5}
    for token, offset, top in zip(logprobs.tokens, logprobs.text_offset, logprobs.top_logprobs, strict=True):
        assert text.startswith(token, offset) and token in top and len(top) == 2


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"prompt": None}, "prompt", "Missing"),
        ({"prompt": []}, "prompt", "empty"),
        ({"prompt": ["a", 1]}, "prompt", "token ids"),
        ({"prompt": [10**9]}, "prompt", "vocabulary"),
        ({"prompt": "word " * 5000}, "prompt", "too long"),
        ({"prompt": ["a", "b"], "n": Limits().max_choices}, "prompt", "--max-choices"),
        ({"suffix": "end"}, "suffix", "not supported"),
        ({"best_of": 2}, "best_of", "'n'"),
        ({"echo": True, "logprobs": 0}, "echo", "'logprobs'"),
        ({"guided_json": {}}, "guided_json", "not supported"),
        ({"response_format": {"type": "json_object"}}, "response_format", "Chat"),
    ],
)
def test_refusal(server, fields, param, words):
    error = error_of(server.http.post("/v1/completions", json={"prompt": "Once", "stream": True} | fields), 400)
    assert error["param"] == param and words in error["message"]
