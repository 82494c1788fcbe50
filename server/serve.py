"""`strictcall serve`: check the settings, take the port, load the model, and run until stopped."""

import gc
import json
import shlex
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from strictcall.models.errors import LoadError
from strictcall.models.model import Model
from strictcall.server.app import create_app
from strictcall.server.connections import Server, check_certificate, listen
from strictcall.server.errors import CommandError
from strictcall.server.heap import share_one_heap
from strictcall.server.records.audit import AuditLog
from strictcall.server.records.log import start_logging
from strictcall.server.settings import Settings
from strictcall.server.sources import read_settings
from strictcall.server.store.store import Store

HEALTH_POLL_SECONDS = 1
LAST_SECONDS = 2  # of failing /health, between the engine's end and the server's


def main(arguments: list[str]) -> int:
    settings = read_settings(arguments)
    start_logging()
    for name in settings.unused_policies:  # It is no error, so that a policy's last key can be revoked in haste.
        say(f"Warning: the policy {name!r} holds for no one. Name it in a key's policy, or in default_policy")
    if settings.headless:
        from strictcall.models.vllm.launch import run_headless

        with load_errors():
            run_headless(settings.model, settings.for_model(), say)

    share_one_heap()
    # By default this signal ends the process at once, which would leave vLLM's processes behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # The files and the port come first, as a model can take minutes to load. Early clients wait in the backlog.
    check_certificate(settings)
    AuditLog.open(settings)
    store = Store.open(settings)
    with listen(settings.host, settings.port) as listener, closing(load_model(settings)) as model:
        server = create_server(model, settings, store)
        gc.collect()
        gc.freeze()  # what is loaded by now stays, and a collection that walked it would stall every stream
        say(welcome(model, settings, listener))
        engine_died = threading.Event()
        threading.Thread(target=watch_engine, args=(model, server, engine_died), daemon=True).start()
        server.run([listener])
    return 1 if engine_died.is_set() else 0


def watch_engine(model: Model, server: Server, engine_died: threading.Event) -> None:
    """An engine never recovers, so the server ends with it, and leaves the restart to its supervisor."""
    while model.is_healthy():
        time.sleep(HEALTH_POLL_SECONDS)
    if not server.should_exit:
        engine_died.set()
        say("The engine has stopped, so the server stops too")
        time.sleep(LAST_SECONDS)
        server.should_exit = True


def load_model(settings: Settings) -> Model:
    with load_errors():
        return Model.load(settings.model, settings.for_model(), progress=say)


@contextmanager
def load_errors() -> Iterator[None]:
    try:
        yield
    except LoadError as error:
        raise CommandError(" ".join(str(error).split())) from None


def create_server(model: Model, settings: Settings, store: Store | None) -> Server:
    app = create_app(model, settings, store)
    return Server(app, settings, app.stop_all)


def welcome(model: Model, settings: Settings, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if settings.tls_cert else "http"
    url = f"{scheme}://[{host}]:{port}/v1" if ":" in host else f"{scheme}://{host}:{port}/v1"

    request: dict[str, object] = {"messages": [{"role": "user", "content": "What is the weather in Oslo?"}]}
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    if model.family:
        request["tools"] = [{"type": "function", "function": {"name": "get_weather", "parameters": city}}]
    lines = [f"curl {shlex.quote(url + '/chat/completions')}", "-H 'Content-Type: application/json'"]
    if settings.api_key or settings.keys:
        lines.append('-H "Authorization: Bearer $STRICTCALL_API_KEY"')
    lines.append(f"-d {shlex.quote(json.dumps(request | {'max_tokens': 100}))}")
    return f"\nServing {model.name} at {url}\nTry it:\n\n" + " \\\n  ".join(lines) + "\n"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
