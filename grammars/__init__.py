"""A cached compiler from JSON Schemas to token-level grammars."""

from strictcall.grammars.errors import SchemaError

__all__ = ["SchemaError"]
