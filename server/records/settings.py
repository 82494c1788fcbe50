"""What is recorded, and where."""

from pydantic import HttpUrl

from strictcall.server.section import File, Section


class Recording(Section):
    audit_log: File | None = None
    """A file that gets one JSON line for each call and each MCP execution."""

    audit_arguments: bool = False
    """Write the arguments in the audit log, beside their keyed hash."""

    audit_secret_file: File | None = None
    """Holds the secret of that hash, and is made if it is missing. By default it is in your data folder."""

    otlp_endpoint: HttpUrl | None = None
    """Send OpenTelemetry spans to this OTLP/HTTP receiver, such as http://localhost:4318."""
