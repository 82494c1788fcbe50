"""Limits on the work of one compile. Work is counted, never timed, so a schema always gets the same answer."""

from strictcall.grammars.languages.language import Language
from strictcall.grammars.languages.patterns import CompiledPattern
from strictcall.grammars.pace import give_way

MAX_SCHEMA_BYTES = 4 << 20
MAX_COMPILE_WORK = 200_000  # for all schemas of a grammar; one unit takes a few microseconds
MAX_ALTERNATIVES = 64  # shapes that one keyword may multiply a value into, before it becomes a guard instead

_SCHEMA_PART, _EXACT_PART = 3 / 5, 1 / 5
_WORK_PER_SCHEMA = 50
_WORK_BETWEEN_PAUSES = 100
_LARGEST_CHECKED_PATTERN = 30_000  # in ranges; the final check gives up on a larger one, and asks our automaton


class OverBudget(Exception):
    """No guard can help: the schema is refused."""


class Budget:
    """For the schemas of one grammar, in turn. An automaton is paid for once."""

    def __init__(self, max_work: int = MAX_COMPILE_WORK) -> None:
        self.spent = self._time_only = self._before = self._pause_at = 0.0
        self._schema_work, self._exact_work = max_work * _SCHEMA_PART, max_work * _EXACT_PART
        self._limit, self._grammar_limit = self._schema_work, max_work
        self._paid: set[str | Language] = set()

    def begin_schema(self) -> None:
        give_way()
        self._grammar_limit += _WORK_PER_SCHEMA
        self._before, self._limit = self.spent, min(self.spent + self._schema_work, self._grammar_limit)

    def spend(self, work: float) -> None:
        self.spent += work
        if self.spent > self._pause_at:
            if self.spent > self._limit:
                subject = "the schemas together take" if self._limit == self._grammar_limit else "the schema takes"
                raise OverBudget(f"{subject} more work to compile than max_compile_work allows")
            self._pause_at = min(self.spent + _WORK_BETWEEN_PAUSES, self._limit)
            give_way()

    def spend_on_pattern(self, pattern: str, compiled: CompiledPattern) -> None:
        if pattern not in self._paid:
            self._paid.add(pattern)
            self.spend(20 + len(pattern) // 2)
            self._spend_time(compiled.work // 2 + min(compiled.ranges, _LARGEST_CHECKED_PATTERN) // 32)
            self.spend_on_language(compiled.strings.language)

    def spend_on_language(self, language: Language) -> None:
        if language not in self._paid:
            self._paid.add(language)
            self.spend(20 + len(language.moves) // 4 + language.moves.size // 20)

    @property
    def is_low(self) -> bool:
        """From here on, alternatives that would multiply become guards."""
        return self.spent - self._before > self._exact_work

    @property
    def kept(self) -> float:
        """The work whose results the grammar holds."""
        return self.spent - self._time_only

    def _spend_time(self, work: float) -> None:
        self._time_only += work
        self.spend(work)
