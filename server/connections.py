"""The HTTP server under the application: its socket, TLS, clients that stall, and how it stops."""

import asyncio
import math
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import cast

import uvicorn
from starlette.types import ASGIApp, Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

from strictcall.server.errors import ApiError, CommandError
from strictcall.server.jsontext import dump_json
from strictcall.server.openai.errors import error_body
from strictcall.server.settings import Settings
from strictcall.server.translation import new_id

# Clients drop an idle connection after 5 to 60 s. If we did so first, a request could be lost in the race.
IDLE_SECONDS = 75
LAST_WORD_SECONDS = 2  # for requests that were stopped to send their error
TICKS_A_SECOND = 10  # uvicorn's
BAD_REQUEST = "HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: application/json\r\n"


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


def check_certificate(settings: Settings) -> None:
    """uvicorn would find a fault only after the model has loaded, and would prompt for a password."""
    for flag, file in (("--tls-cert", settings.tls_cert), ("--tls-key", settings.tls_key)):
        if file and not file.is_file():
            raise CommandError(f"{flag}: there is no file {file}")
    if settings.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        except OSError as error:
            wanted = "a PEM certificate and its own key, with no password"
            raise CommandError(f"--tls-cert and --tls-key must be {wanted}: {error.strerror}") from None


class Connection(H11Protocol):
    """uvicorn's other HTTP parser is a little faster, but puts no limit on the size of headers."""

    _seen: tuple[object, int] = (None, 0)
    _since = 0.0

    def eof_received(self) -> None:
        if self.cycle and self.cycle.more_body:
            self.send_400_response("The body is cut short.")

    def send_400_response(self, msg: str) -> None:
        """For what is not HTTP. No API is known, so it has the shape that most clients read."""
        cycle = self.cycle
        is_answered = cycle and cycle.response_started and (cycle.more_body or not cycle.response_complete)
        if not is_answered:
            visit = cast(Scope, cycle.scope).get("visit") if cycle and not cycle.response_started else None
            body = dump_json(error_body(ApiError(msg, code="invalid_http")))
            head = f"x-request-id: {visit.id if visit else new_id('req_')}\r\ncontent-length: {len(body)}\r\n"
            self.transport.write(f"{BAD_REQUEST}{head}\r\n{body}".encode())
        self.transport.close()

    def expect_no_goodbye(self) -> None:
        """TLS waits 30 s for one, and an idle client sends none. Unlike an abort, this loses nothing unsent."""
        is_done = self.transport.is_closing() and not self.transport.get_write_buffer_size()
        if is_done and self.scheme == "https" and (raw := self.transport.get_extra_info("socket")):
            with suppress(OSError), raw.dup() as copy:  # The loop's own has no `shutdown`, and may have closed.
                copy.shutdown(socket.SHUT_RD)

    def drop_if_stalled(self, stall_seconds: float) -> None:
        """uvicorn itself waits for ever for a request's head, and for a client to read."""
        is_idle = self.cycle is None or self.cycle.response_complete
        now, unsent = time.monotonic(), self.transport.get_write_buffer_size()
        last_cycle, last_unsent = self._seen
        self._seen = (self.cycle, unsent)
        if not self._since or self.cycle is not last_cycle or unsent < last_unsent or not (unsent or is_idle):
            self._since = now
        elif now - self._since > (stall_seconds if unsent or not self.cycle else IDLE_SECONDS + stall_seconds):
            self.transport.abort()


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, settings: Settings, stop_requests: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            log_config=None,
            access_log=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=math.ceil(settings.shutdown_seconds) + LAST_WORD_SECONDS,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        super().__init__(config)
        self._settings, self._stop_requests = settings, stop_requests

    async def on_tick(self, counter: int) -> bool:
        for connection in list(self.server_state.connections) if counter % TICKS_A_SECOND == 0 else ():
            cast(Connection, connection).drop_if_stalled(self._settings.max_stall_seconds)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn stops listening and waits. At its own deadline it would just hang up."""
        asyncio.get_running_loop().call_later(self._settings.shutdown_seconds, self._stop_requests)
        hurrying = asyncio.create_task(self._hurry_goodbyes())
        await super().shutdown(sockets)
        hurrying.cancel()

    async def _hurry_goodbyes(self) -> None:
        while True:
            for connection in list(self.server_state.connections):
                cast(Connection, connection).expect_no_goodbye()
            await asyncio.sleep(1 / TICKS_A_SECOND)
