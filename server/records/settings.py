"""What is recorded, and where."""

from typing import Self

from pydantic import HttpUrl, model_validator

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

    @model_validator(mode="after")
    def _arguments_have_a_log(self) -> Self:
        if self.audit_arguments and not self.audit_log:
            raise ValueError("--audit-arguments needs --audit-log")
        return self
