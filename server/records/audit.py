"""The audit log: one JSON line for each call and each MCP execution."""

import hashlib
import hmac
import json
import logging
import os
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

import platformdirs

from strictcall.server.errors import ApiError, CommandError
from strictcall.server.jsontext import canonical, dump_json
from strictcall.server.records.settings import Recording
from strictcall.server.visit import CallRecord, Visit

logger = logging.getLogger(__name__)

SHORTEST_SECRET = 16
LONGEST_NAME = 1024  # A refused request could else write megabytes at no cost.


class AuditLog:
    def __init__(self, path: Path, secret: bytes, shows_arguments: bool) -> None:
        self._path, self._secret, self._shows_arguments = path, secret, shows_arguments

    @classmethod
    def open(cls, settings: Recording) -> Self | None:
        if settings.audit_log is None:
            return None
        secret_file = settings.audit_secret_file or platformdirs.user_data_path("strictcall") / "audit.secret"
        try:
            append(settings.audit_log, b"")
        except OSError as error:
            raise CommandError(f"--audit-log: cannot write {settings.audit_log}: {error.strerror}") from None
        try:
            secret = read_secret(secret_file)
        except OSError as error:
            raise CommandError(f"--audit-secret-file: cannot read or make {secret_file}: {error.strerror}") from None
        if len(secret) < SHORTEST_SECRET:
            raise CommandError(f"--audit-secret-file: {secret_file} holds fewer than {SHORTEST_SECRET} bytes")
        return cls(settings.audit_log, secret, settings.audit_arguments)

    def write(self, visit: Visit, call: CallRecord) -> None:
        """Raises if the line was not written, so that no call is handed over without one."""
        # The value is hashed, as some clients are sent that and not the text that the model wrote.
        arguments = call.arguments and canonical(json.loads(call.arguments)).encode()
        line = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "event": call.event,
            "request_id": visit.id,
            "call_id": call.id or None,
            "key": visit.key_name,
            "api": visit.api,
            "tool": call.tool[:LONGEST_NAME] or None,
            "schema_sha256": None
            if call.schema is None
            else hashlib.sha256(canonical(call.schema).encode()).hexdigest(),
            "verdict": call.verdict,
            "rules": call.rules,
            "seconds": round(call.seconds, 6),
            "request_seconds": round(visit.seconds, 6),
            "arguments_hmac": hmac.digest(self._secret, arguments, "sha256").hex() if arguments else None,
        } | ({"arguments": call.arguments} if self._shows_arguments else {})
        try:
            append(self._path, f"{dump_json(line)}\n".encode())  # All but printable ASCII is escaped.
        except OSError as error:
            logger.error("The audit log cannot be written: %s", error)
            message = f"The audit log cannot be written ({error.strerror}), so no call is handed over."
            raise ApiError(message, status=503, code="audit_failed") from None


def append(path: Path, line: bytes) -> None:
    """The file is opened for each line, which takes microseconds, so that it can be rotated at any time."""
    with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if file.seekable() and file.tell():
            file.seek(-1, os.SEEK_END)
            line = line if file.read(1) == b"\n" else b"\n" + line  # A full disk can leave half a line.
        while line:
            line = line[file.write(line) :]


def read_secret(path: Path) -> bytes:
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, buffering=0) as draft, suppress(FileExistsError):
            draft.write(secrets.token_hex(32).encode())
            os.link(draft.name, path)  # Servers that start together all get the first one's, whole.
    return path.read_bytes().strip()
