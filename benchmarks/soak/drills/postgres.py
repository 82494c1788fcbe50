"""A real PostgreSQL of our own, on loopback, with a password."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import psutil

PASSWORD = secrets.token_hex()
USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root


class NoPostgres(Exception):
    def __init__(self) -> None:
        super().__init__("needs PostgreSQL's initdb, and strictcall's postgres extra")


class Postgres:
    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs, self.folder, self.numbers = programs, folder, count()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def run(self, program: str, *arguments: str) -> None:
        command, environment = [str(self.programs / program), *arguments], {"PGDATA": "data", "PGPASSWORD": PASSWORD}
        subprocess.run(
            command, cwd=self.folder, user=USER, env=environment, stdout=subprocess.DEVNULL, check=True, timeout=120
        )

    def start(self) -> None:
        self.run("pg_ctl", "start", "--log=log", f"--options=-F -h 127.0.0.1 -p {self.port} -k ''")

    def stop(self) -> None:
        self.run("pg_ctl", "stop", "--mode=fast")

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self, takes_new_connections: bool = False) -> Iterator[None]:
        """Its connections stay open, and nothing answers on them."""
        parent = psutil.Process(int((self.folder / "data" / "postmaster.pid").read_text().split()[0]))
        processes = parent.children() if takes_new_connections else [parent, *parent.children()]
        with ExitStack() as thawing:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
                    thawing.callback(process.resume)
            yield

    def new_database(self) -> str:
        name = f"test{next(self.numbers)}"
        self.run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "tester", name)
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{name}"


@contextmanager
def running_postgres() -> Iterator[Postgres]:
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None or not find_spec("psycopg"):
        raise NoPostgres
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        Path(folder, "password").write_text(PASSWORD)
        postgres = Postgres(Path(initdb).resolve().parent, Path(folder))
        postgres.run("initdb", "--no-sync", "-E", "UTF8", "-U", "tester", "--auth=scram-sha-256", "--pwfile=password")
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()
