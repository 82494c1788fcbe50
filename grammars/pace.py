"""Costly work gives way to ordinary work.

Threads share one interpreter, and an engine's pass needs it again after every tensor operation. So one thread that
never pauses slows all replies many times over, on any number of cores. Such a thread calls `give_way` as it goes.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic, sleep, thread_time
from weakref import WeakKeyDictionary

SHARE = 1 / 4  # of the time, for all costly work together, while others wait
ORDINARY_SECONDS = 0.01  # of CPU. Work that takes more is costly.
SLICE_SECONDS = 0.002  # of costly work, between two rests

_ordinary: set[object] = set()
_rests: WeakKeyDictionary[object, float] = WeakKeyDictionary()  # when each ends
_rests_lock = threading.Lock()


def begin_rest(worker: object, worked: float, began: float | None = None) -> float:
    """The moment, by `time.monotonic`, until which a worker must rest after this many seconds of costly work.

    If it has waited for the CPU since it `began`, that counts as rest.
    """
    now = monotonic()
    with _rests_lock:
        sharers = 1 + sum(end > now for other, end in _rests.items() if other is not worker)
        end = _rests[worker] = (now - worked if began is None else began) + worked * sharers / SHARE
    return end


class _Work:
    def __init__(self, others_wait: Callable[[], object], free_seconds: float) -> None:
        self.others_wait, self.next_slice = others_wait, max(free_seconds, SLICE_SECONDS)
        self.paid_until, self.began = thread_time(), monotonic()

    def give_way(self) -> None:
        if (worked := thread_time() - self.paid_until) >= self.next_slice:
            _ordinary.discard(self)
            if self.others_wait():
                sleep(max(0, begin_rest(self, worked, self.began) - monotonic()))
            self.paid_until, self.began, self.next_slice = thread_time(), monotonic(), SLICE_SECONDS


_current: ContextVar[_Work | None] = ContextVar("work", default=None)


def give_way() -> None:
    """May sleep, so it must not be called under a lock. Outside `paced` it does nothing."""
    if work := _current.get():
        work.give_way()


@contextmanager
def paced(
    others_wait: Callable[[], object] = _ordinary.__len__, free_seconds: float = ORDINARY_SECONDS
) -> Iterator[None]:
    """Work in this thread that counts as ordinary until it has proved costly. Alone, it never rests."""
    work = _Work(others_wait, free_seconds)
    outer = _current.set(work)
    try:
        with ordinary(work):
            yield
    finally:
        _current.reset(outer)
        work.give_way()


def count_work(seconds: float) -> None:
    """Adds what this thread's own clock has missed, as another thread did it."""
    if work := _current.get():
        work.paid_until -= seconds


@contextmanager
def unpaced() -> Iterator[None]:
    """Work within `paced` that leaves the interpreter to others, and so owes them no rest."""
    started = thread_time()
    yield
    count_work(started - thread_time())


def other_replies_wait() -> bool:
    """As one reply sees it, which is itself `ordinary`."""
    return len(_ordinary) > 1


async def rest_after(worker: object, worked: float) -> None:
    """For a reply's work on the event loop, which cannot pause midway."""
    if worked >= SLICE_SECONDS and other_replies_wait():
        await asyncio.sleep(begin_rest(worker, worked) - monotonic())


@contextmanager
def ordinary(worker: object) -> Iterator[None]:
    """Costly work gives way while this lasts."""
    _ordinary.add(worker)
    try:
        yield
    finally:
        _ordinary.discard(worker)
