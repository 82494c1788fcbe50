"""Opening the database and bringing its format up to date. Nothing else tells SQLite from PostgreSQL."""

import sqlite3
from pathlib import Path

import platformdirs
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError as UnknownVersion

from strictcall.server.errors import CommandError

CONNECTIONS = 5
# A URL's own options win. The second ends a connection to a host that has vanished.
POSTGRES_OPTIONS = {"connect_timeout": "5", "tcp_user_timeout": "20000", "client_encoding": "utf8"}
# Servers that start together take turns to migrate. The number is arbitrary, and the same in every release.
MIGRATION_LOCKS = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(7378742934)"}


def default_file() -> Path:
    return platformdirs.user_data_path("strictcall") / "responses.sqlite"


def open_database(place: str) -> sa.Engine:
    """`place` is a file or a URL. Raises `CommandError`, whose message holds no password."""
    try:
        engine = postgres_engine(place) if "://" in place else sqlite_engine(Path(place).expanduser())
        try:
            migrate(engine)
        finally:
            engine.dispose()
        if engine.dialect.name == "postgresql":  # Only now, since a migration may take long.
            from strictcall.server.store import impatient

            sa.event.listen(engine, "do_connect", impatient.connect)
    except UnknownVersion:
        reason = "a newer release of strictcall has changed its format"
    except ImportError:
        reason = "PostgreSQL needs strictcall's postgres extra: pip install '.[postgres]'"
    except (OSError, ValueError, sa.exc.SQLAlchemyError) as error:
        reason = cause_of(error)
    else:
        return engine
    name = "" if "://" in place else f" {place}"
    raise CommandError(f"cannot open the store{name}: {reason}. Set --store to another place, or to off")


def cause_of(error: Exception) -> str:
    """The driver's first line. The rest can quote the row, and so a user's text."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def postgres_engine(text: str) -> sa.Engine:
    if text.partition("://")[0] not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise ValueError("a URL must start with postgresql://, and a SQLite file is given by its path")
    try:
        url = sa.make_url(text)
        if "@" in (url.host or ""):
            raise ValueError
    except ValueError:  # its message, or the driver's, would show a part of the password as a host or port
        raise ValueError("write the URL as postgresql://USER:PASSWORD@HOST:PORT/NAME, with %40 for an @") from None
    url = url.set(drivername="postgresql+psycopg", query=POSTGRES_OPTIONS | dict(url.query))
    return sa.create_engine(url, pool_size=CONNECTIONS, pool_pre_ping=True, hide_parameters=True)


def sqlite_engine(file: Path) -> sa.Engine:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)  # SQLite gives its journal the same mode
    url = sa.URL.create("sqlite", database=str(file.absolute()))
    # SQLite has one writer at a time. In a pool they queue, where on its own lock they would sleep and try again.
    engine = sa.create_engine(url, pool_size=1, max_overflow=0, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def erase_what_is_deleted(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def migrate(engine: sa.Engine) -> None:
    with engine.begin() as connection:
        connection.exec_driver_sql(MIGRATION_LOCKS[engine.dialect.name])
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "strictcall.server.store:migrations")
        command.upgrade(config, "head")
