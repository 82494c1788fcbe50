"""The last line of the promise: what the grammar let through is validated again, by other code."""

import json
import logging
from collections.abc import Callable
from typing import Any

from strictcall.grammars import SchemaError
from strictcall.grammars.jsontext import MAX_VALUE_NESTING, is_deeper
from strictcall.grammars.validation import validator_for
from strictcall.models.errors import FailedCheck, NestedTooDeeply

logger = logging.getLogger(__name__)


def satisfies(schema: Any, text: str) -> bool:
    """For JSON text that no grammar has held."""
    try:
        return validator_for(schema).is_valid(json.loads(text))
    except (ValueError, RecursionError):
        return False


class FinalCheck:
    def __init__(
        self,
        schemas: dict[str, Any],
        count_failure: Callable[[], None],
        rules: dict[str, tuple[Any, ...]] | None = None,
    ) -> None:
        """`schemas`, and the `rules` that narrow some of them, are keyed by their labels in the grammar."""
        self._schemas, self._count_failure, self._rules = schemas, count_failure, rules or {}

    def vet(self) -> None:
        """Raises `SchemaError` now for a schema that could not be checked later."""
        for label, schema in self._schemas.items():
            try:
                validator_for(schema)
            except SchemaError as error:
                raise SchemaError(error.reason, error.keyword, error.pointer, label) from error

    def __call__(self, label: str, text: str) -> None:
        schemas = (self._schemas[label], *self._rules.get(label, ()))
        try:
            if is_deeper(value := json.loads(text), MAX_VALUE_NESTING):
                raise NestedTooDeeply
            is_valid = all(validator_for(schema).is_valid(value) for schema in schemas)
        except RecursionError:
            raise NestedTooDeeply from None
        except ValueError:
            is_valid = False
        if not is_valid:
            self._count_failure()
            logger.error("The output for %r failed the final check", label)  # The value is private.
            raise FailedCheck(f"the output for {label!r} failed the final check, a bug in strictcall")
