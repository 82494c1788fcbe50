"""A schema as plain draft 2020-12 that holds assertions only, for the final check.

That gives every draft the compiler's dialect, and leaves behind the annotations that fail a metaschema. References are
resolved here, apart from the compiler's resolver, and their targets are copied to `$defs`, since rewriting moves what
a pointer names.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urljoin

from strictcall.grammars.errors import TooLarge, Unenforceable
from strictcall.grammars.languages import lark
from strictcall.grammars.pace import give_way
from strictcall.grammars.schema.references import draft_of

MAX_COPIES = 100_000  # Of subschemas, beyond one for each byte of the schema.

_ONE = {"additionalItems", "additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then"}
_ONE |= {"unevaluatedItems", "unevaluatedProperties"}
_LISTS = {"allOf", "anyOf", "items", "oneOf", "prefixItems"}
_MAPS = {"dependencies", "dependentRequired", "dependentSchemas", "patternProperties", "properties"}
_VALUES = {"const", "enum", "exclusiveMaximum", "exclusiveMinimum", "format", "multipleOf", "pattern", "required"}
_VALUES |= {"maximum", "maxContains", "maxItems", "maxLength", "maxProperties", "type", "uniqueItems"}
_VALUES |= {"minimum", "minContains", "minItems", "minLength", "minProperties"}
_VALUES |= {lark.KEYWORD}
_CONTENT, _JSON = ("contentEncoding", "contentMediaType"), "application/json"
_ASSERTIONS = _ONE | _LISTS | _MAPS | _VALUES
_NEW_IN = {
    6: {"const", "contains", "propertyNames"},
    7: {"if", "then", "else"},
    2019: {"dependentRequired", "dependentSchemas", "maxContains", "minContains"}
    | {"unevaluatedItems", "unevaluatedProperties"},
    2020: {"prefixItems"},
}

_KNOWN = {
    draft: _ASSERTIONS.difference(*(new for since, new in _NEW_IN.items() if since > draft)) for draft in (4, *_NEW_IN)
}
_ABOUT = {
    keyword: set(types)
    for types, keywords in {
        ("integer", "number"): "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
        ("string",): "minLength maxLength pattern",
        ("array",): "items prefixItems additionalItems minItems maxItems uniqueItems contains minContains maxContains",
        ("object",): "properties required additionalProperties patternProperties minProperties maxProperties",
    }.items()
    for keyword in keywords.split()
}

Scope = dict[str, Any]  # The outermost schema with each dynamic anchor. A `$recursiveAnchor` is named "".


def rewritten(text: bytes, spell_key_pattern: Callable[[str], str]) -> dict[str, Any]:
    return _Rewriter(json.loads(text), MAX_COPIES + len(text), spell_key_pattern).document()


class _Rewriter:
    def __init__(self, root: Any, budget: int, spell_key_pattern: Callable[[str], str]) -> None:
        self.root, self.budget, self.spell_key_pattern = root, budget, spell_key_pattern
        self.named: dict[tuple[str, str], Any] = {("", ""): root}  # By base URI and anchor.
        self.dynamic: dict[str, Scope] = defaultdict(dict)  # By base URI.
        self.drafts = {"": draft_of(root, 2020)}  # By base URI.
        self.bases: dict[int, str] = {}  # By the id() of a subschema.
        self.targets: list[tuple[Any, Scope]] = []
        self.remembered: dict[str, Any] = {}
        self.numbers: dict[tuple[int, ...], int] = {}
        self._index(root, "")

    def document(self) -> dict[str, Any]:
        root = self._rewritten(self.root, {})
        targets = {str(number): self._rewritten(*target) for number, target in enumerate(self.targets)}  # It grows.
        return {"allOf": [root], "$defs": targets | self.remembered}

    def _index(self, schema: Any, base: str) -> None:
        if not isinstance(schema, dict) or id(schema) in self.bases:
            return
        draft = self.drafts[base]
        identifier = schema.get("id" if draft == 4 else "$id")
        if isinstance(identifier, str) and (schema is self.root or not _is_only_reference(schema, draft)):
            base, anchor = _joined(base, identifier)
            self.drafts.setdefault(base, draft_of(schema, draft))
            self.named.setdefault((base, ""), schema)
            self.named.setdefault((base, anchor), schema)
        self.bases[id(schema)] = base
        for keyword, value in schema.items():
            if keyword in ("$anchor", "$dynamicAnchor") and isinstance(value, str):
                self.named.setdefault((base, value), schema)
                if keyword == "$dynamicAnchor":
                    self.dynamic[base][value] = schema
            elif keyword == "$recursiveAnchor" and value is True:
                self.dynamic[base].setdefault("", schema)
            elif isinstance(value, dict) and (keyword in _MAPS or keyword in ("$defs", "definitions")):
                for child in value.values():
                    self._index(child, base)
            elif keyword in _ONE or keyword in _LISTS:
                for child in value if isinstance(value, list) else [value]:
                    self._index(child, base)

    def _found(self, base: str, fragment: str) -> Any:
        if not fragment.startswith("/"):
            return self.named[base, fragment]
        target = self.named[base, ""]
        for step in fragment.split("/")[1:]:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
            base = self.bases.get(id(target), base)
        self._index(target, base)  # It may lie under an unknown keyword.
        return target

    def _reference(self, reference: str, base: str, scope: Scope, dynamic: bool) -> dict[str, str]:
        base, fragment = _joined(base, reference)
        if (base, "") not in self.named:  # jsonschema-rs holds the metaschemas, and refuses all else.
            return {"$ref": f"{base}#{fragment}"}
        try:
            target = self._found(base, fragment)
        except (LookupError, TypeError, ValueError):
            raise Unenforceable(f"the reference {reference!r} leads nowhere") from None
        if dynamic and self.dynamic[base].get(fragment) is target:
            target = scope.get(fragment, target)
        number = self.numbers.setdefault((id(target), *(id(scope[name]) for name in sorted(scope))), len(self.targets))
        if number == len(self.targets):
            self.targets.append((target, scope))
        return {"$ref": f"#/$defs/{number}"}

    def _rewritten(self, schema: Any, scope: Scope) -> Any:
        if not isinstance(schema, dict):
            return _distinct(schema)  # A boolean, the names of a dependency, or something for jsonschema-rs to refuse.
        give_way()
        self.budget -= 1
        if self.budget < 0:
            raise TooLarge("its references unfold into too many subschemas")
        base = self.bases.get(id(schema), "")
        scope, draft = self.dynamic[base] | scope, self.drafts[base]
        keywords = ["$ref", *{2019: ["$recursiveRef"], 2020: ["$dynamicRef"]}.get(draft, [])]
        parts: list[dict[str, Any]] = [
            self._reference(schema[keyword], base, scope, keyword != "$ref")
            for keyword in keywords
            if isinstance(schema.get(keyword), str)
        ]
        if _is_only_reference(schema, draft):
            return parts[0]

        result = {}
        for keyword, value in schema.items():
            if keyword not in _KNOWN[draft] or (value is None and keyword != "const") or _is_idle(schema, keyword):
                continue
            if keyword in _MAPS and isinstance(value, dict):
                value = {name: self._rewritten(child, scope) for name, child in value.items()}
            elif keyword in _LISTS and isinstance(value, list):
                value = [self._rewritten(child, scope) for child in value]
            elif keyword in _ONE:
                value = self._rewritten(value, scope)
            result[keyword] = value
        if draft == 7 and (schema.get("contentEncoding") == "base64" or schema.get("contentMediaType") == _JSON):
            result["draft7Content"] = {key: schema[key] for key in _CONTENT if isinstance(schema.get(key), str)}
        if isinstance(result.get("patternProperties"), dict):
            patterns = defaultdict(list)  # Two patterns may get one spelling.
            for pattern, child in result["patternProperties"].items():
                patterns[self.spell_key_pattern(pattern)].append(child)
            result["patternProperties"] = {pattern: {"allOf": children} for pattern, children in patterns.items()}
        _modernise(result, schema.get("nullable") is True)
        if draft == 2019 and "contains" in result:  # There it evaluates no item, and nothing under `not` does.
            counted = {key: result.pop(key) for key in ("contains", "minContains", "maxContains") if key in result}
            parts.append({"not": {"not": counted}})
        if isinstance(result.get("dependencies"), dict):  # Under that name, its schemas would evaluate no member.
            needs = result.pop("dependencies").items()
            parts.append(
                {"dependentSchemas": {name: {"required": x} if isinstance(x, list) else x for name, x in needs}}
            )
        if parts:
            result["allOf"] = [*parts, {"allOf": result["allOf"]}] if "allOf" in result else parts
        return self._remember(result) if "unevaluatedItems" in result or "unevaluatedProperties" in result else result

    def _remember(self, schema: dict[str, Any]) -> dict[str, Any]:
        """jsonschema-rs judges what stands beside `unevaluated*` twice, so nesting doubles its time at each level.
        But it remembers the verdicts of a schema that has two references.
        """
        self.remembered[name := f"r{len(self.remembered)}"] = schema
        return {"allOf": [{"$ref": f"#/$defs/{name}"}] * 2}


def _is_only_reference(schema: dict[str, Any], draft: int) -> bool:
    return draft <= 7 and isinstance(schema.get("$ref"), str)


def _is_idle(schema: dict[str, Any], keyword: str) -> bool:
    """Whether the keyword can have no effect here. The compiler does not read it then, so it may be malformed."""
    types = schema.get("type")
    if keyword in _ABOUT and isinstance(types, str | list):
        listed = [types] if isinstance(types, str) else types
        if not any(each in listed for each in _ABOUT[keyword]):
            return True
    if keyword == "additionalItems":
        return not isinstance(schema.get("items"), list)
    partner = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}.get(keyword)
    return partner is not None and partner not in schema


def _modernise(schema: dict[str, Any], nullable: bool) -> None:
    """Respell, in place, the keywords of one schema that draft 2020-12 lacks or would refuse."""
    if "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = _distinct(types + ["null"] * nullable)
    for closed, opened in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(opened), bool) and schema.pop(opened) and closed in schema:
            schema[opened] = schema.pop(closed)
    if not isinstance(required := schema.pop("required", False), bool):
        schema["required"] = _distinct(required)
    if not isinstance(schema.get("format", ""), str):
        del schema["format"]

    additional = schema.pop("additionalItems", None)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if additional is not None:
            schema["items"] = additional
    for keyword in ("allOf", "prefixItems"):
        if schema.get(keyword) == []:
            del schema[keyword]
    for keyword in ("anyOf", "oneOf"):
        if schema.get(keyword) == []:
            schema[keyword] = [False]


def _distinct(names: Any) -> Any:
    are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return list(dict.fromkeys(names)) if are_names else names


def _joined(base: str, reference: str) -> tuple[str, str]:
    """The URI and the fragment. They are split first, as `urljoin` cannot join a fragment to a URN."""
    uri, _, fragment = reference.partition("#")
    return urljoin(base, uri), unquote(fragment)
