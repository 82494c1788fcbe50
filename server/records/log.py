"""The server's log. Each line has the id of the request that it is about."""

import logging
from urllib.parse import quote

from starlette.types import Scope

from strictcall.server.visit import Visit, request_id

logger = logging.getLogger("strictcall.requests")
logger.setLevel(logging.INFO)


def start_logging() -> None:
    def add_id(record: logging.LogRecord) -> bool:
        record.request_id = request_id.get()
        return True

    handler = logging.StreamHandler()
    handler.addFilter(add_id)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(request_id)s %(message)s", handlers=[handler])


def log_request(visit: Visit, scope: Scope) -> None:
    """Without the query, where some clients put their key, and without an error's message, which can quote a user."""
    logger.info(
        '%s %s "%.20s %.200s" %d %s %.3f s',
        quote((scope.get("client") or "-")[0], safe=":"),  # a proxy's header can set it
        visit.key_name or "-",
        scope["method"],
        quote(scope["path"], safe="/:"),
        visit.status,
        (visit.error and visit.error.code) or "-",
        visit.seconds,
    )
