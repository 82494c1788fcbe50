"""`strictcall serve`: check the settings, take the port, load the model, and run until stopped."""

import gc
import json
import logging
import shlex
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import uvicorn
from pydantic import ValidationError
from pydantic_settings import CliApp

from strictcall.models.errors import LoadError
from strictcall.models.model import Model
from strictcall.server.app import create_app
from strictcall.server.errors import CommandError
from strictcall.server.settings import Settings
from strictcall.server.store.store import Store

HEALTH_POLL_SECONDS = 1
LAST_SECONDS = 2  # of failing /health, between the engine's end and the server's


def main(arguments: list[str]) -> int:
    settings = read_settings(arguments)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if settings.headless:
        from strictcall.models.vllm.launch import run_headless

        with load_errors():
            run_headless(settings.model, settings.for_model(), say)

    # By default this signal ends the process at once, which would leave vLLM's processes behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # The store and the port come first, as a model can take minutes to load. Early clients wait in the backlog.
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


def watch_engine(model: Model, server: uvicorn.Server, engine_died: threading.Event) -> None:
    """An engine never recovers, so the server ends with it, and leaves the restart to its supervisor."""
    while model.is_healthy():
        time.sleep(HEALTH_POLL_SECONDS)
    if not server.should_exit:
        engine_died.set()
        say("The engine has stopped, so the server stops too")
        time.sleep(LAST_SECONDS)
        server.should_exit = True


def read_settings(arguments: list[str]) -> Settings:
    try:
        return CliApp.run(Settings, cli_args=arguments)
    except ValidationError as errors:
        error = errors.errors()[0]
    reason = error["msg"].removeprefix("Value error, ")
    if not error["loc"]:
        raise CommandError(reason)
    name = str(error["loc"][0])
    raise CommandError(f"--{name.replace('_', '-')} (STRICTCALL_{name.upper()}): {reason}")


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise CommandError(f"cannot listen on {host}:{port}: {reason}. Choose another --host or --port") from None
    # Connections inherit this. asyncio sets it only on sockets of its own making, and without it a reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def load_model(settings: Settings) -> Model:
    with load_errors():
        return Model.load(settings.model, settings.for_model(), progress=say)


@contextmanager
def load_errors() -> Iterator[None]:
    try:
        yield
    except LoadError as error:
        raise CommandError(" ".join(str(error).split())) from None


def create_server(model: Model, settings: Settings, store: Store | None) -> uvicorn.Server:
    access_log = logging.getLogger("uvicorn.access")
    access_log.setLevel(logging.INFO)
    access_log.addFilter(drop_query)
    app = create_app(model, settings, store)
    # Clients drop an idle connection after 5 to 60 s. If we did so first, a request could be lost in the race.
    # uvicorn's other HTTP parser is a little faster, but puts no limit on the size of headers.
    config = uvicorn.Config(app, log_config=None, http="h11", ws="none", timeout_keep_alive=75)
    return uvicorn.Server(config)


def drop_query(record: logging.LogRecord) -> bool:
    """Some clients put their key in the URL."""
    record.args = tuple(part.partition("?")[0] if isinstance(part, str) else part for part in record.args or ())
    return True


def welcome(model: Model, settings: Settings, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"

    request: dict[str, object] = {"messages": [{"role": "user", "content": "What is the weather in Oslo?"}]}
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    if model.family:
        request["tools"] = [{"type": "function", "function": {"name": "get_weather", "parameters": city}}]
    lines = [f"curl {shlex.quote(url + '/chat/completions')}", "-H 'Content-Type: application/json'"]
    if settings.api_key:
        lines.append('-H "Authorization: Bearer $STRICTCALL_API_KEY"')
    lines.append(f"-d {shlex.quote(json.dumps(request | {'max_tokens': 100}))}")
    return f"\nServing {model.name} at {url}\nTry it:\n\n" + " \\\n  ".join(lines) + "\n"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
