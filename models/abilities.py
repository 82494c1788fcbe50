"""What a template prints. The rest it drops or refuses, so the history must say it another way."""

from dataclasses import dataclass, replace

from strictcall.models.families import Family, PastCall, Thinking
from strictcall.models.template import ANSWER, QUESTION, TOOLS, CallStyle, Template


@dataclass(frozen=True)
class Abilities:
    system: bool = False
    late_system: bool = False
    repeated_roles: bool = False
    empty_turns: bool = False
    tool_results: bool = False
    calls: CallStyle | None = None
    reasoning: bool = False
    """It decides itself which past reasoning to show."""


def probe_abilities(
    template: Template, family: Family, calls: CallStyle | None, thinking: Thinking | None
) -> list[Abilities]:
    """What the template can do, then ever plainer ways of writing a history that it refuses all the same."""
    system, late = ({"role": "system", "content": f"Probe{word}"} for word in ("Rule", "Late"))
    again = QUESTION | {"content": "ProbeAgain"}
    call = PastCall("probe_one", {"key": "ProbeFirst"})
    asked = calls.message(family, [call]) if calls else ANSWER
    result = {"role": "tool", "content": "ProbeResult", "tool_call_id": family.id_of(call), "name": call.name}

    def shows_reasoning(message: dict) -> bool:
        text = template.probe([QUESTION, message, *[result] * bool(calls)], TOOLS, **template.switches.variables(True))
        return "ProbeThought" in text

    prints_reasoning = shows_reasoning(asked | {"reasoning_content": "ProbeThought", "thinking": "ProbeThought"})
    reasoned = thinking and ANSWER | {"content": thinking.write("ProbeThought") + ANSWER["content"]}
    cuts_reasoning = reasoned and "ProbeThought" not in (template.probe([QUESTION, reasoned, again]) or "ProbeThought")
    best = Abilities(
        system=template.prints([system, QUESTION, ANSWER]),
        late_system=template.prints([system, QUESTION, ANSWER, late, again]),
        repeated_roles=template.prints([QUESTION, again]),
        empty_turns=template.prints([QUESTION, ANSWER | {"content": ""}, again]),
        tool_results=template.prints([QUESTION, asked, result]),
        calls=calls,
        reasoning=prints_reasoning or bool(cuts_reasoning),
    )
    return list(
        dict.fromkeys((best, replace(best, calls=None), replace(best, calls=None, tool_results=False), Abilities()))
    )
