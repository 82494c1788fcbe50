"""The errors that compiling raises."""


class SchemaError(ValueError):
    """A schema that cannot be enforced: why, and the keyword and JSON pointer at fault."""

    def __init__(self, reason: str, keyword: str = "", pointer: str = "", label: str = "") -> None:
        super().__init__(reason, keyword, pointer, label)
        self.reason, self.keyword, self.pointer, self.label = reason, keyword, pointer, label

    def __str__(self) -> str:
        place = f"'{self.keyword}' at #{self.pointer}" if self.keyword else f"at #{self.pointer}"
        return f"{place}: {self.reason}"


class RuledOut(SchemaError):
    """Some values satisfy the schema, but none of them satisfies its rules."""


class Unenforceable(Exception):
    """Raised where the place in the schema is not known. The caller that knows it raises a `SchemaError`."""


class KeywordError(Exception):
    """A fault in one keyword of one subschema. The pointer to that subschema is looked for only now."""

    def __init__(self, reason: str, schema: object, keyword: str) -> None:
        super().__init__(reason)
        self.schema, self.keyword = schema, keyword


class TooLarge(Unenforceable):
    """Past a work limit."""
