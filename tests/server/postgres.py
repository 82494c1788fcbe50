"""A real PostgreSQL of the tests' own, on loopback, with a password."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

PASSWORD = "s3cret-of-the-database"
USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.folder, self.numbers = programs, folder, count()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def run(self, program, *arguments):
        command, environment = [self.programs / program, *arguments], {"PGDATA": "data", "PGPASSWORD": PASSWORD}
        subprocess.run(command, cwd=self.folder, user=USER, env=environment, check=True, timeout=120)

    def start(self):
        self.run("pg_ctl", "start", "--silent", "--log=log", f"--options=-F -h 127.0.0.1 -p {self.port} -k ''")

    def stop(self):
        self.run("pg_ctl", "stop", "--silent", "--mode=fast")

    def new_database(self):
        name = f"test{next(self.numbers)}"
        self.run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "tester", name)
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{name}"


@contextmanager
def running_postgres():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        (pytest.fail if os.environ.get("TEST_POSTGRES") == "required" else pytest.skip)("needs PostgreSQL's initdb")
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        Path(folder, "password").write_text(PASSWORD)
        postgres = Postgres(Path(initdb).resolve().parent, folder)
        postgres.run("initdb", "--no-sync", "-E", "UTF8", "-U", "tester", "--auth=scram-sha-256", "--pwfile=password")
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()
