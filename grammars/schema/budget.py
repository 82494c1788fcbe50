"""Limits on the work of one compile. Work is counted, never timed, so a schema always gets the same answer."""

from strictcall.grammars.languages.language import Language

MAX_SCHEMA_BYTES = 4 << 20
MAX_ALTERNATIVES = 64  # shapes that one keyword may multiply a value into, before it becomes a guard instead

_EXACT_WORK = 40_000  # one unit takes a few microseconds
_SCHEMA_WORK = 120_000
_GRAMMAR_WORK, _GRAMMAR_WORK_PER_SCHEMA = 200_000, 50


class OverBudget(Exception):
    """No guard can help: the schema is refused."""


class Budget:
    """For the schemas of one grammar, in turn. An automaton is paid for once."""

    def __init__(self) -> None:
        self.spent = self._before = 0.0
        self._limit: float = _SCHEMA_WORK
        self._grammar_limit = _GRAMMAR_WORK
        self._paid: set[str | Language] = set()

    def begin_schema(self) -> None:
        self._grammar_limit += _GRAMMAR_WORK_PER_SCHEMA
        self._before, self._limit = self.spent, min(self.spent + _SCHEMA_WORK, self._grammar_limit)

    def spend(self, work: float) -> None:
        self.spent += work
        if self.spent > self._limit:
            subject = "the schemas together take" if self._limit == self._grammar_limit else "the schema takes"
            raise OverBudget(f"{subject} more work to compile than the limit allows")

    def spend_on_pattern(self, pattern: str, language: Language) -> None:
        if pattern not in self._paid:
            self._paid.add(pattern)
            self.spend(20 + len(pattern) // 2)
            self.spend_on_language(language)

    def spend_on_language(self, language: Language) -> None:
        if language not in self._paid:
            self._paid.add(language)
            self.spend(20 + len(language.moves) // 4 + language.moves.size // 20)

    @property
    def is_low(self) -> bool:
        """From here on, alternatives that would multiply become guards."""
        return self.spent - self._before > _EXACT_WORK
