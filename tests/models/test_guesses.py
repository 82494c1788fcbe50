"""Guesses save passes and change nothing else."""

from collections import Counter
from itertools import product

import pytest
import torch
from jobs import PROMPT, job, run, tokens_of
from tiny import compiler, tiny_engine, tiny_model
from tokenizing import GRANITE, SMOLLM2, load_tokenizer
from turns import LAMP, NOTE, asking, call, closed

from strictcall.grammars import (
    Choice,
    FreeText,
    Pairs,
    PythonLiterals,
    Schema,
    SchemaOptions,
    Sequence,
    Token,
    write_object,
)
from strictcall.models.conversation import Sampling
from strictcall.models.embedded.costs import PassCost
from strictcall.models.embedded.engine import EmbeddedEngine
from strictcall.models.embedded.guesses import Guesser
from strictcall.models.embedded.odds import Odds

TRIP = closed(
    city={"type": "string", "maxLength": 20},
    seat={"enum": ["aisle", "window", "any"]},
    pets={"type": "boolean"},
    days={"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 31}, "maxItems": 3},
)
SPACED = SchemaOptions(spacing="spaced")


def encode(text):
    return load_tokenizer(SMOLLM2).encode(text)


def logprobs_of(runs):
    return [score.logprob for each in runs for score in each.scores]


@pytest.mark.parametrize("sampling", [{}, {"temperature": 1}, {"top_logprobs": 0}, {"frequency_penalty": 1}])
def test_a_reply_is_the_same_with_guesses_and_without(sampling):
    prompt = encode('A window seat to New York, as in {"city": "New York", "seat": "any", "pets": true}')
    options = {"top_logprobs": None, "ignore_eos": False} | sampling
    jobs = [
        job(prompt[seed:], grammar=grammar, seed=seed, max_tokens=limit, **options)
        for seed, (grammar, limit) in enumerate(product((Schema.of(TRIP, SPACED), FreeText()), (2, 5, 9, 14, 60, 60)))
    ]
    with tiny_engine() as (engine, passes), tiny_engine(guesses="off") as (plain, plain_passes):
        guessed, expected = run(engine, *jobs), run(plain, *jobs)
    assert list(map(tokens_of, guessed)) == list(map(tokens_of, expected))
    for ours, theirs in zip(guessed, expected, strict=True):
        assert logprobs_of(ours) == pytest.approx(logprobs_of(theirs), abs=1e-3)

    fed, plainly_fed = (sum(len(tokens) for feeds in each for tokens in feeds) for each in (passes, plain_passes))
    some_held, some_failed = sum(map(len, guessed)) < sum(map(len, expected)), fed > plainly_fed
    assert some_held == some_failed == ("frequency_penalty" not in sampling)


def test_replies_have_the_models_own_chances_at_temperature_1():
    pairs, count = [(3, 4), (5, 6), (7, 8)], 600
    grammar = Sequence(tuple(Choice(tuple(map(Token, pair))) for pair in pairs))
    options = {"grammar": grammar, "temperature": 1, "top_logprobs": None, "max_tokens": 3}
    with tiny_engine(max_running=32) as (engine, _):
        results = run(engine, *(job(seed=seed, **options) for seed in range(count)))
    assert set(map(len, results)) == {1, 2, 3}  # All guesses held, some, and none.

    counts, chi_square, model = Counter(map(tokens_of, results)), 0, tiny_model("llama")
    for reply in product(*pairs):
        logits = model(torch.tensor([PROMPT + reply])).logits[0, -4:-1].detach()
        chances = logits.gather(1, torch.tensor(pairs)).softmax(1)[torch.tensor(pairs) == torch.tensor(reply)[:, None]]
        chi_square += (counts[reply] - count * chances.prod()) ** 2 / (count * chances.prod())
    assert chi_square < 24.3  # Exceeded once in 1,000 times, with 7 degrees of freedom.


def replay(prompt, description, reply, odds):
    """The passes, and the tokens guessed in vain, if a model writes this reply. No token is forced."""
    grammar, tokens = compiler().compile(description), encode(reply)
    matcher, guesser = grammar.matcher(), Guesser(encode(prompt), grammar.vocabulary, odds)
    passes = wasted = 0
    while tokens:
        guess = guesser.guess(matcher, PassCost(16, 1).least_chance(1))
        held = max(count for count in range(len(guess) + 1) if guess[:count] == tokens[:count])
        written, tokens = tokens[: held + 1], tokens[held + 1 :]
        assert all(map(matcher.advance, written))
        guesser.follow(written)
        passes, wasted = passes + 1, wasted + len(guess) - held
    return passes, wasted


@pytest.mark.parametrize(
    "encoding",
    [None, PythonLiterals(), Pairs("<parameter=", ">\n", "\n</parameter>\n")],
    ids=["json", "python", "tags"],
)
def test_keys_constants_and_copied_values_are_guessed_in_any_encoding(encoding):
    schema = closed(city={"type": "string"}, seat=TRIP["properties"]["seat"], nights={"type": "integer"})
    description, odds = Schema.of(schema, SchemaOptions(spacing="spaced", encoding=encoding)), Odds()
    cities = ["New York", "Buenos Aires", "Kuala Lumpur", "Cape Town", "Addis Ababa", "Santa Cruz De Tenerife"]
    for nights, (city, seat) in enumerate(zip(cities, ["aisle", "window"] * 3, strict=True), 2):
        prompt = f"Keys: {list(schema['properties'])}. Get me the {seat} to {city} for {nights} nights."
        reply = write_object({"city": city, "seat": seat, "nights": nights}, encoding)
        passes, _ = replay(prompt, description, reply, odds)
    assert passes <= len(encode(reply)) / 3


STORY = "The ferry left at dawn, and by noon the island was a grey line behind us. Nobody spoke until the gulls left."


def test_text_is_copied_from_its_own_conversation_and_from_no_other():
    odds, tokens = Odds(), len(encode(STORY))
    for _ in range(3):
        passes, _ = replay(f"Say this again: {STORY}", FreeText(), STORY, odds)
    assert passes < tokens / 4
    assert replay("Tell me a story.", FreeText(), STORY, odds)[0] == tokens


def test_guesses_that_keep_failing_stop_and_can_come_back():
    odds, prompt = Odds(), f"Say this again: {STORY}"
    backwards = " ".join(reversed(STORY.split()))
    first, *_, last = (replay(prompt, FreeText(), backwards, odds)[1] for _ in range(8))
    assert last < first / 3
    assert min(replay(prompt, FreeText(), STORY, odds)[0] for _ in range(8)) < len(encode(STORY)) / 2


def test_a_guess_must_be_likelier_when_tokens_cost_more_or_the_engine_is_busy():
    assert PassCost(50, 3).least_chance(8) > PassCost(50, 3).least_chance(1) > PassCost(50, 0.1).least_chance(1)


def test_a_real_model_writes_a_call_in_a_few_passes(granite):
    if not isinstance(granite.engine, EmbeddedEngine):
        pytest.skip("vLLM takes no guesses")
    for room in ("hall", "study", "hall", "study"):
        conversation = asking(f"Switch the {room} lamp off.", LAMP, NOTE)
        (runs,) = run(granite.engine, granite.prepare(conversation, Sampling(temperature=0, max_tokens=60)).job)
    written = load_tokenizer(GRANITE).decode(tokens_of(runs)[:-1])
    assert written == call("set_lamp", '{"room": "study", "on": false}')
    assert len(tokens_of(runs)) >= 5 * len(runs)
