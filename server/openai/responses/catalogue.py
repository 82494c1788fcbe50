"""A request's tools as one flat list for the model, with the way back from each to its place and its own name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from strictcall.models.conversation import Tool, ToolChoice
from strictcall.server.mcp.request import EVERY_TOOL, name_for_model
from strictcall.server.openai.custom_tools import custom_tool
from strictcall.server.openai.responses import tools as api
from strictcall.server.openai.responses.items import AddedTools, Item
from strictcall.server.openai.responses.mcp_tool import Mcp
from strictcall.server.translation import function_tool


def qualified(namespace: str | None, name: str) -> str:
    return f"{namespace}.{name}" if namespace else name


@dataclass(frozen=True)
class Entry:
    name: str
    """For the model."""

    declared: api.Function | api.Custom
    namespace: api.Namespace | None
    place: str

    @property
    def is_custom(self) -> bool:
        return isinstance(self.declared, api.Custom)

    def to_tool(self) -> Tool:
        if isinstance(tool := self.declared, api.Custom):
            return custom_tool(self.name, tool.description, tool.format)
        return function_tool(self.name, tool.description or "", tool.parameters, tool.strict)


def entries_of(tools: Sequence[api.AnyTool], place: str, namespace: api.Namespace | None = None) -> Iterator[Entry]:
    for index, tool in enumerate(tools):
        if isinstance(tool, api.Function | api.Custom):
            yield Entry(
                qualified(namespace.name if namespace else None, tool.name), tool, namespace, f"{place}[{index}]"
            )
        elif isinstance(tool, api.Namespace):
            yield from entries_of(tool.tools, f"{place}[{index}].tools", tool)


class Catalogue:
    def __init__(self, tools: Sequence[api.AnyTool], earlier: Sequence[Item], sent: Sequence[Item]) -> None:
        """A tool that an item adds takes the place of an older one with its name."""
        added: dict[str, Entry] = {}
        for index, item in enumerate((*earlier, *sent), -len(earlier)):
            if isinstance(item, AddedTools):
                place = f"input[{index}].tools" if index >= 0 else "previous_response_id.tools"
                added.update((entry.name, entry) for entry in entries_of(item.tools, place))
        self.entries = [*(entry for entry in entries_of(tools, "tools") if entry.name not in added), *added.values()]
        self.by_name = {entry.name: entry for entry in self.entries}
        self._mcp = {f"tools[{index}]": tool for index, tool in enumerate(tools) if isinstance(tool, Mcp)}
        self.servers = tuple(tool.to_server(place) for place, tool in self._mcp.items())

    def group_descriptions(self) -> str:
        """Said once, as a group can have hundreds of tools."""
        spaces = [entry.namespace for entry in self.entries if entry.namespace]
        groups = {qualified(space.name, "*"): space.description for space in spaces}
        groups |= {name_for_model(tool.server_label): tool.server_description or "" for tool in self._mcp.values()}
        return "\n".join(f"About the tools {group}: {text}" for group, text in groups.items() if text)

    def to_choice(self, choice: api.ToolChoice, parallel: bool) -> ToolChoice:
        match choice.type:
            case "auto" | "required" | "none" as mode:
                return ToolChoice(mode, parallel=parallel)
            case "allowed_tools":
                return ToolChoice(choice.mode or "auto", self._names(choice.tools or ()), parallel)
            case _:
                return ToolChoice("required", self._names([choice]), parallel=False)

    def _names(self, chosen: Sequence[api.ToolName]) -> tuple[str, ...]:
        """A tool in a namespace answers to its own name too, if no tool outside one has it."""
        members: dict[tuple[str, str], list[str]] = {}
        for entry in self.entries:
            if entry.namespace:
                members.setdefault(("namespace", entry.namespace.name), []).append(entry.name)
                if entry.declared.name not in self.by_name:
                    members.setdefault(("tool", entry.declared.name), []).append(entry.name)
        keys: dict[tuple[str, str], None] = {}  # an ordered set, so that repeats cost nothing
        for tool in chosen:
            if tool.type == "mcp":
                keys["mcp", name_for_model(tool.server_label or "", tool.name or EVERY_TOOL)] = None
            elif not tool.is_hosted:
                kind = "namespace" if tool.type == "namespace" else "tool"
                keys[kind, qualified(tool.namespace, tool.name or "")] = None
        return tuple(name for key in keys for name in members.get(key, [key[1]]))
