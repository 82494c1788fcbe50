"""Our side of vLLM's scheduler, which needs no vLLM: orders, guides and batches of masks."""

from unittest import mock

import numpy as np
import pytest
from jobs import DEAD_END
from matching import MARKER, STOP, after, allowed, small_compiler, small_vocabulary
from scripted import scripted_model
from turns import LAMP, NOTE, asking

from strictcall.grammars import (
    BareLiterals,
    Choice,
    FreeText,
    Pairs,
    PythonLiterals,
    Schema,
    SchemaOptions,
    Text,
    Token,
)
from strictcall.models.conversation import ResponseFormat, Sampling
from strictcall.models.errors import DeadEnd, EngineFault
from strictcall.models.lookahead import shortest_run, take_forced_run
from strictcall.models.settings import ModelSettings
from strictcall.models.vllm.guide import Guide, Masks
from strictcall.models.vllm.order import DECLINED, Order

NUMBERS = Schema.of({"type": "array", "items": {"type": "integer"}})
EVERY_TOKEN = list(range(32 * small_vocabulary().words))


def guide_for(grammar, **order):
    return Guide(small_compiler().compile(grammar), Order(grammar, Sampling(), **order))


def masks_of(*batch):
    rows = Masks(16, small_vocabulary().words).fill(batch)
    return [np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist() for row in rows]


def test_an_order_arrives_as_it_was_sent():
    conversation = asking("Hi", LAMP, NOTE, response_format=ResponseFormat({"const": {"Text": ["é\n"]}}))
    job = scripted_model().prepare(conversation, Sampling(seed=2**63 - 1, stop=("a",), ignore_eos=True)).job
    order = Order(job.grammar, job.sampling, job.voluntary_token, (1, 2))
    assert Order.from_json(order.to_json()) == order


@pytest.mark.parametrize(
    "encoding", [Pairs("<k>", "<v>", "</v>", python_words=True), PythonLiterals(), BareLiterals("|")]
)
def test_an_order_keeps_its_encoding(encoding):
    order = Order(Schema.of({"type": "object"}, SchemaOptions(encoding=encoding)), Sampling())
    assert Order.from_json(order.to_json()) == order


@pytest.mark.parametrize(
    ("drafts", "texts"),
    [
        (b"1,", ["[", "[1", "[1,"]),
        (b"1x2", ["[", "[1", "[1", "[1"]),
        ([-1, ord("1")], ["[", "[", "["]),
        (b"1", ["[", "[1", "[1", "[1"]),
    ],
    ids=["right", "refused", "padding", "spare rows"],
)
def test_drafts_are_masked_and_leave_no_trace(drafts, texts):
    guide, grammar = guide_for(NUMBERS), small_compiler().compile(NUMBERS)
    assert guide.take(b"[") == 1
    expected = [allowed(after(grammar, text)) for text in (*texts, "[")]
    assert masks_of((guide, drafts, len(texts)), (guide, (), 1)) == expected


def test_a_declined_voluntary_token_is_not_offered_again():
    grammar = Choice((Token(MARKER), Text("%"), Text("&")))
    for token, taken, reason in [(MARKER, 1, None), (ord("%"), 1, None), (ord("a"), 0, DECLINED), (STOP, 0, DECLINED)]:
        guide = guide_for(grammar, voluntary_token=MARKER)
        assert masks_of((guide, (), 1)) == [EVERY_TOKEN]
        assert (guide.take([token]), guide.stop_reason) == (taken, reason)
    assert masks_of((guide_for(grammar, voluntary_token=MARKER, declined_after=()), (), 1)) == [list(b"%&")]
    assert masks_of((guide_for(Token(MARKER), voluntary_token=MARKER), (), 1)) == [[MARKER]]


def test_a_dead_end_is_never_an_empty_mask():
    guide = guide_for(DEAD_END)
    assert guide.take(b'"a') == 2
    assert masks_of((guide, (), 1)) == [EVERY_TOKEN]
    assert (guide.take(b'"'), guide.stop_reason) == (0, str(DeadEnd()))


def test_a_token_against_its_mask_is_a_fault():
    guide = guide_for(NUMBERS)
    assert (guide.take(b"[1x2"), guide.stop_reason) == (2, str(EngineFault()))


@pytest.mark.parametrize("method", ["fill_mask", "advance", "forced_tokens"])
def test_no_fault_of_a_matcher_is_raised(method):
    broken, sound = guide_for(FreeText()), guide_for(Text("%"))
    with mock.patch.object(broken, "_matcher", mock.Mock(wraps=broken._matcher)) as matcher:
        getattr(matcher, method).side_effect = MemoryError
        first, second = masks_of((broken, (), 1), (sound, (), 1))
        broken.take(b"a")
        broken.take_forced_run(1)
    assert first and second == list(b"%")
    assert (broken.stop_reason, sound.stop_reason) == (str(EngineFault()), None)


@pytest.mark.parametrize(("choice", "on_cpu", "on_gpu"), [("auto", 3, None), ("on", 3, 3), ("off", None, None)])
def test_forced_runs_are_on_by_default_only_on_a_cpu(choice, on_cpu, on_gpu):
    settings = ModelSettings(forced_runs=choice, min_forced_run=3)
    assert (shortest_run(settings, "cpu"), shortest_run(settings, "cuda")) == (on_cpu, on_gpu)


@pytest.mark.parametrize(
    ("sampling", "shortest", "run"),
    [
        ({}, 1, [MARKER]),
        ({}, 2, []),
        ({}, None, []),
        ({"top_logprobs": 0}, 1, []),
        ({"presence_penalty": 1}, 1, []),
        ({"frequency_penalty": -1}, 1, []),
    ],
)
def test_a_forced_run_is_taken_only_where_it_changes_nothing(sampling, shortest, run):
    matcher = small_compiler().compile(Token(MARKER)).matcher()
    assert take_forced_run(matcher, Sampling(**sampling), shortest) == run
    assert matcher.is_complete() == bool(run)
