"""The `mcp` tool: a server whose tools strictcall lists and runs itself."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from strictcall.server.body import Fields, Items
from strictcall.server.jsontext import Json
from strictcall.server.mcp.request import McpServer, McpTool
from strictcall.server.mcp.urls import public_url


class Filter(Fields):
    tool_names: Items[str] | None = None
    read_only: bool | None = None

    @cached_property
    def _names(self) -> set[str]:
        return set(self.tool_names or ())

    def matches(self, tool: McpTool) -> bool:
        return (self.tool_names is None or tool.name in self._names) and self.read_only in (None, tool.read_only)


class Approvals(Fields):
    always: Filter | None = None
    never: Filter | None = None


class Mcp(Fields):
    server_label: str
    server_url: str | None = Field(None, repr=False)
    server_description: str | None = None
    authorization: str | None = Field(None, repr=False)
    headers: dict[str, str] = Field(default_factory=dict, fail_fast=True, repr=False)
    allowed_tools: Annotated[
        Filter | None, BeforeValidator(lambda it: {"tool_names": it} if isinstance(it, list) else it)
    ] = None
    require_approval: Literal["always", "never"] | Approvals = "always"
    connector_id: Any = None
    tunnel_id: Any = None

    @field_validator("connector_id", "tunnel_id")
    @classmethod
    def _is_hosted(cls, _: Any) -> None:
        raise ValueError("only OpenAI's own service has this. Use 'server_url'")

    @field_validator("require_approval", mode="wrap")
    @classmethod
    def _word_or_rules(cls, value: Any, _: Any) -> Any:
        if isinstance(value, str) and value not in ("always", "never"):
            raise ValueError("Input should be 'always', 'never' or an object")
        return value if isinstance(value, str) else Approvals.model_validate(value)

    def needs_approval(self, tool: McpTool) -> bool:
        """Only a `never` that names the tool, by name or as read-only, waives it. An empty filter names none."""
        if isinstance(rules := self.require_approval, str):
            return rules == "always"
        always, never = (rule and rule.model_fields_set and rule.matches(tool) for rule in (rules.always, rules.never))
        return bool(always or not never)

    def to_server(self, param: str) -> McpServer:
        headers = self.headers
        if self.authorization:
            headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {self.authorization.removeprefix('Bearer ')}"
        offers = (self.allowed_tools or Filter()).matches
        return McpServer(self.server_label, self.server_url, headers, offers, self.needs_approval, param)

    def echo(self) -> Json:
        url = {"server_url": public_url(self.server_url)} if self.server_url else {}
        shown = {"server_label", "server_description", "allowed_tools", "require_approval"}
        return {"type": "mcp", **self.model_dump(include=shown, exclude_none=True), **url}
