"""The stored responses. Each is one row, written once, so a crash leaves all of it or nothing."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import sqlalchemy as sa

from strictcall.server.errors import ApiError
from strictcall.server.jsontext import Json, dump_json
from strictcall.server.replies import cancel
from strictcall.server.store.database import CONNECTIONS, cause_of, default_file, open_database
from strictcall.server.store.settings import Storage

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

PATIENCE_SECONDS, SWEEP_SECONDS, SWEEP_ROWS = 30, 600, 200

COLUMNS = ("id", "owner", "previous_id", "stored_at", "output", "input", "envelope")
SIDES = ("input", "output")
RESPONSES = sa.table("strictcall_responses", *map(sa.column, COLUMNS))


@dataclass(frozen=True)
class Exchange:
    """What one response added to its conversation."""

    id: str
    previous_id: str | None
    input: list[Json]
    output: list[Json]


class Store:
    """Another owner's response is as absent as a deleted or expired one. A database's fault is a 503."""

    def __init__(self, engine: sa.Engine, settings: Storage) -> None:
        self._engine = engine
        self._retention_days, self._max_read_bytes = settings.store_retention_days, settings.store_max_read_bytes
        # Its own threads, so that a database that hangs does not hold up the requests that never use it.
        self._threads = ThreadPoolExecutor(CONNECTIONS, "store")

    @classmethod
    def open(cls, settings: Storage) -> "Store | None":
        place = settings.store.get_secret_value().strip() if settings.store else str(default_file())
        return None if place.lower() == "off" else cls(open_database(place), settings)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        sweepers = [asyncio.create_task(self._sweep_for_ever())] if self._retention_days else []
        try:
            yield
        finally:
            await cancel(sweepers)
            self._threads.shutdown(wait=False, cancel_futures=True)
            self._engine.dispose()

    async def save(self, owner: str, exchange: Exchange, envelope: Json) -> None:
        """`envelope` is the response but for its output. It is on disk when this returns."""

        def insert(connection: sa.Connection) -> None:
            row = {
                "id": exchange.id,
                "owner": owner,
                "previous_id": exchange.previous_id,
                "stored_at": int(time.time()),
            }
            texts = {"input": exchange.input, "output": exchange.output, "envelope": envelope}
            connection.execute(sa.insert(RESPONSES), row | {name: dump_json(value) for name, value in texts.items()})

        await self._run(insert)

    async def response(self, owner: str, id: str) -> Json | None:
        query = sa.select(RESPONSES.c.envelope, RESPONSES.c.output).where(RESPONSES.c.id == id, self._visible(owner))

        def read(connection: sa.Connection) -> Json | None:
            row = connection.execute(query).first()
            return json.loads(row.envelope) | {"output": json.loads(row.output)} if row else None

        return await self._run(read)

    async def chain(self, owner: str, id: str) -> list[Exchange]:
        """This exchange and those that led to it, oldest first, back to the start or to the first that is gone."""
        links = sa.select(RESPONSES.c.id, RESPONSES.c.previous_id).where(self._visible(owner))
        chain = links.add_columns(sa.literal_column("0").label("age")).where(RESPONSES.c.id == id).cte(recursive=True)
        chain = chain.union_all(links.add_columns(chain.c.age + 1).where(RESPONSES.c.id == chain.c.previous_id))
        query = sa.select(chain, RESPONSES.c.input, RESPONSES.c.output).where(RESPONSES.c.id == chain.c.id)
        return await self._read(
            query.order_by(chain.c.age.desc()),
            lambda row: Exchange(row.id, row.previous_id, json.loads(row.input), json.loads(row.output)),
        )

    async def items(self, owner: str, ids: Collection[str], side: Literal["input", "output"]) -> list[Json]:
        """All items on one side of these responses."""
        query = sa.select(RESPONSES.c[side]).where(RESPONSES.c.id.in_(ids), self._visible(owner))
        return [item for items in await self._read(query, lambda row: json.loads(row[0])) for item in items]

    async def delete(self, owner: str, id: str) -> bool:
        return bool(await self._delete(RESPONSES.c.id == id, self._visible(owner)))

    async def sweep(self) -> None:
        """Deletes what has expired, a little at a time so that requests get their turn."""
        expired = sa.select(RESPONSES.c.id).where(RESPONSES.c.stored_at < self._oldest_kept()).limit(SWEEP_ROWS)
        while await self._delete(RESPONSES.c.id.in_(expired)):
            pass

    async def _sweep_for_ever(self) -> None:
        while True:
            with suppress(ApiError):  # it is in the log, and the next sweep makes up for it
                await self.sweep()
            await asyncio.sleep(SWEEP_SECONDS)

    def _oldest_kept(self) -> int:
        return max(0, int(time.time() - self._retention_days * 86_400)) if self._retention_days else 0

    def _visible(self, owner: str) -> sa.ColumnElement[bool]:
        return sa.and_(RESPONSES.c.owner == owner, RESPONSES.c.stored_at >= self._oldest_kept())

    async def _read(self, query: sa.Select[Any], convert: Callable[[sa.Row[Any]], Result]) -> list[Result]:
        """The rows are weighed first, as a few ids can name more than memory holds."""
        rows = query.order_by(None).subquery()
        weighing = sa.select(*(sa.func.sum(sa.func.length(rows.c[side])) for side in SIDES if side in rows.c))

        def read(connection: sa.Connection) -> list[Result]:
            if (size := sum(filter(None, connection.execute(weighing).one()))) > self._max_read_bytes:
                message = f"The stored responses that this request needs are too large: {size} > {self._max_read_bytes}"
                raise ApiError(f"{message} bytes (--store-max-read-bytes).", code="limit_exceeded")
            return [convert(row) for row in connection.execute(query)]

        return await self._run(read)

    async def _delete(self, *conditions: sa.ColumnElement[bool]) -> int:
        return await self._run(lambda connection: connection.execute(sa.delete(RESPONSES).where(*conditions)).rowcount)

    async def _run(self, work: Callable[[sa.Connection], Result]) -> Result:
        def transact() -> Result:
            with self._engine.begin() as connection:
                return work(connection)

        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._threads.submit(transact)), PATIENCE_SECONDS)
        except (sa.exc.SQLAlchemyError, TimeoutError) as error:
            logger.error("The store failed: %s", cause_of(error) or f"no answer in {PATIENCE_SECONDS} s")
        message = "The store of responses is unavailable. The server's log has the cause."
        raise ApiError(message, status=503, code="store_unavailable")
