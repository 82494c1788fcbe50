"""Limits on the work of one compile. Work is counted, never timed, so a schema always gets the same answer."""

from strictcall.grammars.languages.language import Language

MAX_SCHEMA_BYTES = 4 << 20
MAX_ALTERNATIVES = 64  # shapes that one keyword may multiply a value into, before it becomes a guard instead

_EXACT_WORK = 40_000  # one unit takes a few microseconds
_ALL_WORK = 120_000
_GRAMMAR_WORK = 200_000


class OverBudget(Exception):
    """No guard can help: the schema is refused."""


class Budget:
    """For one schema, after others of the same grammar have spent `before`."""

    def __init__(self, before: int = 0) -> None:
        self.spent = 0
        self._limit = min(_ALL_WORK, _GRAMMAR_WORK - before)
        self._paid: set[str | Language] = set()

    def spend(self, work: int) -> None:
        self.spent += work
        if self.spent > self._limit:
            raise OverBudget("the schema takes more work to compile than the limit allows")

    def spend_on_pattern(self, pattern: str, language: Language) -> None:
        if pattern not in self._paid:
            self._paid.add(pattern)
            self.spend(20 + len(pattern) // 2)
            self.spend_on_language(language)

    def spend_on_language(self, language: Language) -> None:
        if language not in self._paid:
            self._paid.add(language)
            self.spend(language.moves.size // 20)

    @property
    def is_low(self) -> bool:
        """From here on, alternatives that would multiply become guards."""
        return self.spent > _EXACT_WORK
