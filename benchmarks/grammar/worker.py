"""An engine in a process of its own, so that a hang or a crash costs one case."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from strictcall.benchmarks.grammar.cases import Tokenized
from strictcall.benchmarks.grammar.engines import ENGINES, empty_row
from strictcall.benchmarks.grammar.replay import Result, replay


class CannotStart(Exception):
    pass


class Worker:
    def __init__(self, name: str, tokenizer: Any, timeout: float) -> None:
        self.name, self.tokenizer, self.timeout = name, tokenizer, timeout
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("fork")  # The tokenizer and its imports take seconds to load again.
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(self.name, self.tokenizer, theirs, self.pipe), daemon=True)
        self.process.start()
        theirs.close()
        problem = "its process died"
        with suppress(EOFError):
            problem = self.pipe.recv()
        if problem:
            self.close()
            raise CannotStart(problem)

    def run(self, cases: list[Tokenized]) -> Iterator[Result]:
        """They go together, so that the engine does not fall idle between them."""
        self.pipe.send(cases)
        for place in range(len(cases)):
            result = None
            with suppress(EOFError):
                result = self.pipe.recv() if self.pipe.poll(self.timeout) else None
            yield result or Result("hang or crash")
            if not result:
                self.close()
                self.start()
                self.pipe.send(cases[place + 1 :])

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


def serve(name: str, tokenizer: Any, pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()  # Else this process would wait for ever on a parent that was killed.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent.
    os.environ["RAYON_NUM_THREADS"] = "1"
    entry, row = ENGINES[name], empty_row(tokenizer)
    try:
        engine = entry.make(tokenizer, row)
    except Exception as error:
        return pipe.send(f"{type(error).__name__}: {error}")
    pipe.send(None)
    while True:
        for case in pipe.recv():
            try:
                pipe.send(replay(case, engine, row, entry.refusals))
            except Exception as error:
                pipe.send(Result("hang or crash", f"{type(error).__name__}: {error}"[:200]))
