"""Costly work rests while others wait, on a clock that the tests move. And the budget counts what is costly."""

from types import SimpleNamespace

import pytest
from matching import small_vocabulary

from strictcall.grammars import Compiler, Schema, SchemaError, check, pace
from strictcall.grammars.pace import give_way, ordinary, paced, unpaced


@pytest.fixture
def clock(monkeypatch):
    """Each reading of the thread's time adds `tick` to it."""
    clock = SimpleNamespace(worked=0, tick=0, rests=[])

    def thread_time():
        clock.worked += clock.tick
        return clock.worked

    monkeypatch.setattr(pace, "thread_time", thread_time)
    monkeypatch.setattr(pace, "monotonic", lambda: clock.worked + sum(clock.rests))
    monkeypatch.setattr(pace, "sleep", clock.rests.append)
    monkeypatch.setattr(pace, "_rests", {})
    return clock


def work(clock, milliseconds):
    for _ in range(milliseconds):
        clock.worked += 0.001
        give_way()


def test_work_never_rests_alone_or_outside_a_server(clock):
    with paced():
        work(clock, 1000)
    with ordinary("another"):
        work(clock, 1000)
    assert clock.rests == []


def test_ordinary_work_never_rests(clock):
    with ordinary("another"), paced():
        work(clock, 9)
    assert clock.rests == []


def test_costly_work_takes_its_share_in_short_slices(clock):
    with ordinary("another"), paced():
        work(clock, 1000)
    assert 1 / (1 + sum(clock.rests)) == pytest.approx(pace.SHARE, rel=0.01) and len(clock.rests) > 300


def test_work_that_could_not_pause_rests_at_its_end_even_if_it_is_refused(clock):
    with ordinary("another"), pytest.raises(ValueError), paced():
        clock.worked += 1
        raise ValueError
    assert clock.rests == [3]


def test_costly_workers_divide_one_share(clock):
    assert [pace.begin_rest(worker, 1) for worker in "abca"] == [3, 7, 11, 11]


def test_unpaced_work_owes_nothing(clock):
    with ordinary("another"), paced(), unpaced():
        clock.worked += 1
    assert clock.rests == []


def test_a_compile_gives_way_as_it_goes(clock):
    schema, clock.tick = {"properties": {f"k{n}": {"minLength": n} for n in range(5000)}}, 0.01
    with ordinary("another"), paced():
        check(Schema.of(schema))
    assert len(clock.rests) > 50


def test_the_budget_is_a_setting():
    schema = {"const": list(range(2000))}
    assert check(Schema.of(schema)) == []
    with pytest.raises(SchemaError, match="max_compile_work"):
        Compiler(small_vocabulary(), max_compile_work=2000).json_schema(schema)


def test_patterns_are_charged_for_their_work_whether_or_not_they_are_cached():
    schema = {"allOf": [{"pattern": f"^(?:[ab]*a[ab]{{14}}x{'x' * n}|[a-z]*)$"} for n in range(8)]}
    for _ in range(2):
        with pytest.raises(SchemaError, match="more work"):
            check(Schema.of(schema))
