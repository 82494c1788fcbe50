"""Which draft a subschema is in, and where its references lead. Nothing is ever fetched."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any
from urllib.parse import urldefrag, urljoin

from referencing import Registry, Resource, Specification, jsonschema
from referencing.exceptions import Unresolvable

from strictcall.grammars.errors import Unenforceable
from strictcall.grammars.jsontext import dump_schema

# Drafts go by their number or year, so that they compare.
_DRAFTS = {"draft-04": 4, "draft-06": 6, "draft-07": 7, "draft/2019-09": 2019, "draft/2020-12": 2020}


def _subschemas(schema: Any) -> list[Any]:
    """Under the keywords of any draft, since real schemas mix them."""
    needs = schema.get("dependencies", {}).values()
    found = (*jsonschema.DRAFT201909.subresources_of(schema), *schema.get("prefixItems", ()), *needs)
    return [each for each in found if isinstance(each, dict)]


def _lenient(draft: Specification[Any]) -> Specification[Any]:
    """It also takes `"$id": "#name"` for an anchor, as drafts 6 and 7 do."""
    return Specification(  # type: ignore[call-arg]  # an attrs class, by way of a wrapper that mypy cannot see through
        name=draft.name,
        id_of=lambda schema: None if (name := draft.id_of(schema) or "#").startswith("#") else name,
        subresources_of=_subschemas,
        anchors_in=lambda _, schema: [*jsonschema.DRAFT7.anchors_in(schema), *draft.anchors_in(schema)],
        maybe_in_subresource=draft.maybe_in_subresource,
    )


_SPECIFICATIONS = {
    4: _lenient(jsonschema.DRAFT4),
    6: _lenient(jsonschema.DRAFT6),
    7: _lenient(jsonschema.DRAFT7),
    2019: _lenient(jsonschema.DRAFT201909),
    2020: _lenient(jsonschema.DRAFT202012),
}
_DYNAMIC = re.compile(rb'"\$(dynamic|recursive)Anchor"')


def draft_of(schema: Any, default: int) -> int:
    uri = schema.get("$schema") if isinstance(schema, dict) else None
    if not isinstance(uri, str):
        return default
    return _DRAFTS.get(uri.rstrip("#").removesuffix("/schema").partition("://json-schema.org/")[2], default)


class Scope:
    """One schema resource, as reached by way of others. Those decide where a dynamic reference leads."""

    def __init__(self, resource: Any, draft: int = 2020, parent: Scope | None = None, uri: str | None = None) -> None:
        self.resource, self.draft, self._parent = resource, draft_of(resource, draft), parent
        self._root: Scope = self if parent is None else parent._root
        self.id_keyword = "id" if self.draft == 4 else "$id"
        if uri is not None:
            self._uri = uri

    def enter(self, schema: dict[str, Any]) -> Scope:
        """The scope inside a subschema that has an id."""
        name = schema.get(self.id_keyword)
        if schema is self.resource or not isinstance(name, str) or name.startswith("#"):
            return self
        return self if self.draft <= 7 and "$ref" in schema else Scope(schema, self.draft, self)

    def in_subresource(self, subresource: Resource[Any]) -> Scope:
        """`referencing` calls this as a pointer passes into a subschema."""
        return self.enter(subresource.contents) if isinstance(subresource.contents, dict) else self

    def resolve(self, keyword: str, reference: str) -> tuple[Any, Scope]:
        try:
            target, scope = self._lookup(reference)
            name = reference.partition("#")[2]
            if keyword == "$dynamicRef" and isinstance(target, dict) and target.get("$dynamicAnchor") == name:
                outermost = (each._dynamic_anchor(name) for each in self._trail)
                return next((found for found in outermost if found), (target, scope))
            if keyword == "$recursiveRef" and isinstance(target, dict) and target.get("$recursiveAnchor"):
                first = next((each for each in self._trail if each.resource.get("$recursiveAnchor")), scope)
                return first.resource, self._moved(first.resource, first._uri)
        except (Unresolvable, LookupError, AttributeError, TypeError, ValueError):  # or a schema it cannot crawl
            raise Unenforceable(f"{reference!r} is not in the schema, and references are never fetched") from None
        return target, scope

    @property
    def dynamic_key(self) -> tuple[int, ...]:
        """Equal for scopes in which all dynamic references lead to the same places."""
        return tuple([id(each.resource) for each in self._trail])

    @cached_property
    def _trail(self) -> tuple[Scope, ...]:
        """The resources on the way here that may have a dynamic anchor, outermost first."""
        before = () if self._parent is None else self._parent._trail
        is_new = self.draft >= 2019 and all(each.resource is not self.resource for each in before)
        return (*before, self) if is_new and _DYNAMIC.search(dump_schema(self.resource)) else before

    @cached_property
    def _uri(self) -> str:
        name = self.resource.get(self.id_keyword) if isinstance(self.resource, dict) else None
        base = "" if self._parent is None else self._parent._uri
        return urldefrag(urljoin(base, name)).url if isinstance(name, str) else base

    @cached_property
    def _registry(self) -> Registry[Any]:
        """Crawling is slow, and pointers within one resource, which nearly all references are, do without it."""
        from jsonschema_specifications import REGISTRY as METASCHEMAS

        return Registry().with_resource(self._uri, self._as_resource()).crawl().combine(METASCHEMAS)

    def _as_resource(self) -> Resource[Any]:
        return _SPECIFICATIONS[self.draft].create_resource(self.resource)

    def _moved(self, resource: Any, uri: str) -> Scope:
        return self if resource is self.resource else Scope(resource, self.draft, self, uri)

    def _lookup(self, reference: str) -> tuple[Any, Scope]:
        address, _, fragment = reference.partition("#")
        scope = self
        if address and (uri := urljoin(self._uri, address)) != self._uri:
            root = self._root
            scope = self._moved(root.resource if uri == root._uri else root._registry.contents(uri), uri)
        if fragment and not fragment.startswith("/"):
            return self._root._registry.anchor(scope._uri, fragment).value.resource.contents, scope
        resolved = scope._as_resource().pointer(fragment, scope)  # type: ignore[arg-type]
        inner: Scope = resolved.resolver  # type: ignore[assignment]
        # A resource that the pointer only passes through is no part of the dynamic scope.
        return resolved.contents, scope if inner is scope else Scope(inner.resource, inner.draft, self, inner._uri)

    def _dynamic_anchor(self, name: str) -> tuple[Any, Scope] | None:
        try:
            target = self._root._registry.anchor(self._uri, name).value.resource.contents
        except Unresolvable:
            return None
        return (target, self) if target.get("$dynamicAnchor") == name else None
