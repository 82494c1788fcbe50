"""A connection to PostgreSQL that gives up on a server, or a proxy, that keeps it open and never answers.

The driver has no such setting. Without it, each such connection would keep one of the store's few threads for ever.
"""

from typing import Any

import psycopg
from psycopg.errors import _WaitTimeout

ANSWER_SECONDS = 20  # This leaves a request time to try a new connection.


class ImpatientConnection(psycopg.Connection[Any]):
    def wait(self, *arguments: Any, **options: Any) -> Any:
        """Every exchange with the server goes through here."""
        options.setdefault("timeout", ANSWER_SECONDS)
        try:
            return super().wait(*arguments, **options)
        except _WaitTimeout:
            self.close()
            raise psycopg.OperationalError(f"no answer in {ANSWER_SECONDS} s") from None


def connect(dialect: object, record: object, arguments: Any, options: Any) -> ImpatientConnection:
    """For SQLAlchemy's `do_connect` event."""
    return ImpatientConnection.connect(*arguments, **options)
