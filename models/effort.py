"""The variables that switch a template's reasoning on and off, and set its effort. Templates differ in both."""

from collections.abc import Callable
from typing import Any

LEVELS = ("none", "low", "medium", "high", "xhigh", "max")
_USUAL, _NONSENSE = ("low", "medium", "high"), "ProbeEffort"


class Switches:
    def __init__(self, probe: Callable[..., str]) -> None:
        """`probe` renders a prompt with the given variables, or gives "" if the template refuses them."""
        on = _switched(True)
        unknown = probe(**on, reasoning_effort=_NONSENSE)
        prompts = {level: probe(**on, reasoning_effort=level) for level in LEVELS}
        understood = [level for level, prompt in prompts.items() if prompt not in ("", unknown)]
        self._levels = list(_USUAL) if _NONSENSE.lower() in unknown.lower() else understood
        self._is_off_by_default = "none" in self._levels and probe(**on) == prompts["none"]

    def variables(self, thinking: bool, effort: str | None = None) -> dict[str, Any]:
        if not thinking:
            effort = "none"  # A model that cannot stop reasoning is asked for as little as it can do.
        elif effort is None and self._is_off_by_default:
            effort = "high"
        return _switched(thinking) | ({"reasoning_effort": self._nearest(effort)} if effort and self._levels else {})

    def _nearest(self, effort: str) -> str:
        """The weakest level that the template has and that is at least `effort`."""
        # A template that has "max" but no "low" takes every word it does not know for its ordinary effort.
        if "max" in self._levels and "low" not in self._levels:
            return effort
        return next((level for level in self._levels if LEVELS.index(level) >= LEVELS.index(effort)), self._levels[-1])


def _switched(thinking: bool) -> dict[str, Any]:
    return {"enable_thinking": thinking, "thinking": thinking}
