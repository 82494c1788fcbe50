"""What every engine must do. `--engine vllm` runs these, and the other tests of real models, on vLLM."""

from dataclasses import replace

import pytest
from jobs import DEAD_END, cached, job, run, tokens_of
from tokenizing import GRANITE, load_tokenizer
from turns import LAMP, NOTE, answer, asking, call

from strictcall.grammars import Choice, FreeText, Repeat, Sequence, Text, Token
from strictcall.models.conversation import Sampling
from strictcall.models.errors import BadRequest, DeadEnd, GenerationError


def lamp_job(model, **sampling):
    sampling = Sampling(**{"temperature": 0, "max_tokens": 60} | sampling)
    return model.prepare(asking("Switch the hall lamp on.", LAMP, NOTE), sampling).job


def test_forced_runs_save_steps_and_change_no_token(granite):
    tokenizer = load_tokenizer(GRANITE)
    written = (*tokenizer.encode(call("set_lamp", '{"room": "hall", "on": true}')), tokenizer.eos_token_id)
    forced, scored = run(granite.engine, lamp_job(granite), lamp_job(granite, top_logprobs=0))
    assert tokens_of(forced) == tokens_of(scored) == written
    assert len(forced) < 0.6 * len(written)
    assert sum(len(each.scores) for each in scored) == len(written)


def test_the_token_limit_cuts_a_forced_run(granite):
    results = run(granite.engine, *(lamp_job(granite, max_tokens=limit) for limit in range(1, 8)))
    assert [tokens_of(runs) for runs in results] == [tokens_of(results[-1])[:limit] for limit in range(1, 8)]
    assert len(tokens_of(results[-1])) == 7 > len(results[-1])


def test_jobs_at_once_give_what_they_give_alone(granite):
    grammar = Sequence((Choice((Text("Red"), Text("Blue"))), Text(" is the colour of the"), FreeText()))
    jobs = [job(grammar=grammar, top_logprobs=None, temperature=n % 2, seed=n, max_tokens=8 + n) for n in range(4)]
    assert list(map(tokens_of, run(granite.engine, *jobs))) == [tokens_of(run(granite.engine, job)[0]) for job in jobs]


def test_top_k_keeps_the_likeliest_tokens_that_the_grammar_allows(granite):
    hot = {"temperature": 2, "seed": 1}
    rare = Repeat(Choice(tuple(map(Token, range(9000, 9100)))))
    masked = [job(grammar=rare), *(job(grammar=rare, top_k=k, **hot) for k in (1, None, 10**30))]
    three, *others = run(granite.engine, job(top_k=3, top_logprobs=3, max_tokens=12, **hot), *masked)
    greedy, one, unlimited, huge = map(tokens_of, others)
    assert greedy == one != unlimited == huge
    scores = [score for each in three for score in each.scores]
    assert all(score.logprob >= score.top[2][1] for score in scores)
    assert any(score.logprob < score.top[0][1] for score in scores)


def test_prefixes_are_shared_only_under_the_same_salt(granite):
    prompt = range(2000, 2065)
    assert [cached(granite.engine, prompt, salt, max_tokens=1) for salt in ("a", "b", "a", "")] == [0, 0, 64, 0]


def test_a_stop_token_ends_a_job_unless_it_is_ignored(granite):
    stop = load_tokenizer(GRANITE).eos_token_id
    stopping = job(logit_bias={stop: 100}, max_tokens=3, ignore_eos=False)
    ignoring = job(logit_bias={stop: 100}, max_tokens=3)
    stopped, went_on, had_to_stop = map(
        tokens_of, run(granite.engine, stopping, ignoring, replace(ignoring, grammar=Token(5)))
    )
    assert (stopped, had_to_stop) == ((stop,), (5, stop))
    assert len(went_on) == 3 and stop not in went_on


@pytest.mark.parametrize(("biases", "first"), [({7: 100, 5: 90, 6: 50}, 6), ({7: 90, 5: 100}, 5), ({6: 100}, 6)])
def test_the_voluntary_token_must_beat_every_other_token(granite, biases, first):
    grammar = Sequence((Token(8), Choice((Token(5), Token(6))), Token(9), FreeText(("x",))))
    (runs,) = run(granite.engine, replace(job(grammar=grammar, logit_bias=biases, max_tokens=3), voluntary_token=5))
    assert tokens_of(runs) == (8, first, 9)
    assert sum(len(each.scores) for each in runs) == 3


@pytest.mark.parametrize("sampling", [{}, {"temperature": 1, "top_p": 0.5, "top_logprobs": None}])
def test_a_dead_end_fails_its_job_alone(granite, sampling):
    good, bad = run(granite.engine, job(), job(grammar=DEAD_END, max_tokens=60, **sampling))
    assert isinstance(bad, GenerationError) and str(bad) == str(DeadEnd())
    assert len(tokens_of(good)) == 6 and granite.is_healthy()


def test_the_most_biases_are_served_and_more_are_refused(granite):
    biases = dict.fromkeys(range(1024), -100.0)
    assert answer(granite, asking(), logit_bias=biases, max_tokens=1).reason == "length"
    with pytest.raises(BadRequest, match="1024"):
        answer(granite, asking(), logit_bias=biases | {1024: 1})
