"""Real vLLM in tests, on a CPU: a `Model` that any event loop may use, and a scheduler that misbehaves when asked."""

import asyncio
import json
import os
import shlex
import threading
import time
from contextlib import aclosing, closing, contextmanager
from unittest import mock

from strictcall.grammars import Sequence, Text
from strictcall.models.model import Model
from strictcall.models.settings import ModelSettings

ENVIRONMENT = {
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_CPU_SIM_MULTI_NUMA": "0",  # Set to anything, it lets data-parallel workers share a NUMA node.
    "OMP_NUM_THREADS": "1",
    "TORCHDYNAMO_DISABLE": "1",  # vLLM would compile parts of its sampler, for longer than the tests take.
}
BLOCK = 32
FLAGS = shlex.split(
    f"--dtype float32 --enforce-eager --max-model-len 4096 --max-num-seqs 8 --max-num-batched-tokens 1024 "
    f"--block-size {BLOCK} --kv-cache-memory-bytes 512M {os.environ.get('TEST_VLLM_FLAGS', '')}"
)

# Grammars that `create_scheduler` treats specially. A report comes back as the message of an error.
SLOW_COMPILE, BROKEN_MASK, REPORT = Text("a slow compile"), Text("a broken mask"), Text("a report")
FINISH_COMPILE = Sequence((SLOW_COMPILE,))


def create_scheduler(**arguments):
    """This runs in vLLM's process."""
    from strictcall.models.vllm import scheduler as module
    from strictcall.models.vllm.order import Order

    scheduler, may_finish, preempted = module.create(**arguments), threading.Event(), []
    new_guide, preempt = scheduler._new_guide, scheduler._preempt_request

    def misbehave(text):
        grammar, guide = Order.from_json(text).grammar, new_guide(text)
        deadline = time.monotonic() + 120
        while grammar == SLOW_COMPILE and not may_finish.is_set() and time.monotonic() < deadline:
            pass  # Like a real compile, it wants the GIL.
        if grammar == FINISH_COMPILE:
            may_finish.set()
        elif grammar == BROKEN_MASK:
            guide._matcher = mock.Mock(**{"fill_mask.side_effect": MemoryError})
        elif grammar == REPORT:
            is_async = isinstance(scheduler, module.AsyncScheduler)
            guide.stop_reason = json.dumps(
                {"usage": scheduler.kv_cache_manager.usage, "preempted": len(preempted), "async": is_async}
            )
        return guide

    scheduler._new_guide = misbehave
    scheduler._preempt_request = lambda *given, **options: preempted.append(preempt(*given, **options))
    return scheduler


class AnyLoop:
    """The vLLM engine serves one event loop, as a server has only one. Tests start many."""

    def __init__(self, engine):
        self.context_length, self.is_healthy, self.close = engine.context_length, engine.is_healthy, engine.close
        self._engine, self._loop = engine, asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def generate(self, job):
        queue, loop = asyncio.Queue(), asyncio.get_running_loop()

        async def forward():
            async with aclosing(self._engine.generate(job)) as runs:
                async for run in runs:
                    loop.call_soon_threadsafe(queue.put_nowait, run)

        work = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(forward(), self._loop))
        work.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while run := await queue.get():
                yield run
            await work
        finally:
            work.cancel()


@contextmanager
def on_vllm(name, *flags, **settings):
    settings = ModelSettings(engine="vllm", vllm_flags=(*FLAGS, *flags), **settings)
    scheduler = mock.patch("strictcall.models.vllm.launch.SCHEDULER", f"{__name__}.create_scheduler")
    with mock.patch.dict(os.environ, ENVIRONMENT), scheduler:
        model = Model.load(name, settings)
    model.engine = AnyLoop(model.engine)
    with closing(model):
        yield model
