"""A real `strictcall serve` of our own, on loopback, and what can be seen of it from outside."""

import os
import re
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families

PATIENCE_SECONDS = 300
ENTRY = "import sys; from strictcall.server.cli import main; sys.exit(main())"


class Missed(Exception):
    """The server did not do what it should."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Missed(otherwise)


def comes_true(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(holds)


class Server:
    def __init__(self, arguments: list[str], variables: Mapping[str, str]) -> None:
        # The operator's own settings could name a real store or collector.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("STRICTCALL_", "OTEL_"))}
        self.process = psutil.Popen(
            [sys.executable, "-Pc", ENTRY, "serve", *arguments, "--engine", "embedded", "--port", "0"],
            env=inherited | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", **variables},
            stderr=subprocess.PIPE,  # Not a file, which a full disk would stop too.
            text=True,
            errors="replace",
        )
        self.log: list[str] = []
        self.url = ""
        self.http = httpx2.Client(trust_env=False, timeout=PATIENCE_SECONDS)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def wait_until_ready(self) -> None:
        comes_true(lambda: self.url or not self._listener.is_alive(), PATIENCE_SECONDS)
        expect(self.url, f"the server did not start: {''.join(self.log[-1:]).strip()}")
        self.http.base_url = self.url

    def metrics(self) -> dict[str, float]:
        """Each summed over its labels."""
        totals: dict[str, float] = defaultdict(float)
        text = self.http.get("/metrics", headers={"connection": "close"}).raise_for_status().text
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                totals[sample.name] += sample.value
        return dict(totals)

    def limit_files(self, size: int | None) -> None:
        """No file can then be written past this size, as if the disk were full."""
        _, most = self.process.rlimit(psutil.RLIMIT_FSIZE)
        self.process.rlimit(psutil.RLIMIT_FSIZE, (most if size is None else size, most))

    def has_logged(self, text: str) -> bool:
        return comes_true(lambda: any(text in line for line in self.log), 5)

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in (*self.process.children(recursive=True), self.process):
                process.kill()
        self.process.wait()

    def close(self) -> None:
        self.kill()
        self._listener.join()
        self.http.close()

    def _listen(self) -> None:
        with self.process.stderr as lines:
            for line in lines:
                self.log.append(line)
                if not self.url and (welcome := re.fullmatch(r"Serving .* at (\S+)/v1\n", line)):
                    self.url = welcome[1]


@contextmanager
def serving(model: Path, *flags: object, file_limit: int | None = None, **variables: object) -> Iterator[Server]:
    """What it would keep in the user's folders goes beside the model, unless `variables` say otherwise."""
    beside = {"STRICTCALL_CACHE_DIR": model, "STRICTCALL_AUDIT_SECRET_FILE": model / "audit.secret"}
    variables = beside | {"STRICTCALL_STORE": "off"} | variables
    if file_limit is not None:
        variables["PYTHONDONTWRITEBYTECODE"] = 1  # Python would leave cut files for every later program to read.
    server = Server([str(model), *map(str, flags)], {name: str(value) for name, value in variables.items()})
    try:
        if file_limit is not None:
            server.limit_files(file_limit)
        server.wait_until_ready()
        yield server
    finally:
        server.close()
