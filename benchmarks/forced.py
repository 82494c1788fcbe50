"""How many tokens of a call the grammar forces in each family, on BFCL's reference answers. No model is run.

python -m strictcall.benchmarks.forced [--cases 100]
"""

import argparse
import re
from pathlib import Path
from typing import Any

from strictcall.benchmarks.bfcl import Bfcl, Case, api_name, json_schema
from strictcall.benchmarks.grammar.command import load_tokenizer
from strictcall.grammars import Compiler, Matcher, Vocabulary
from strictcall.models.call_grammar import CallGrammar
from strictcall.models.controls import Controls
from strictcall.models.conversation import Conversation, Tool
from strictcall.models.families import FAMILIES, PastCall
from strictcall.models.prompt import Prompt
from strictcall.models.turn_grammar import TurnGrammar

# The markers that are taken for tokens. The others are plain text in their models.
MARKER = re.compile(
    r'<\|"\|>|｜DSML｜|\[[A-Z_]{4,}\]|<(?!/?(?:｜DSML|function>|parameter>|invoke>|tool_calls>))[\w|｜▁/:]+>'
)


def first_answer(accepted: Any) -> Any:
    """BFCL lists the accepted values of each key, with "" for leaving it out."""
    if isinstance(accepted, dict):
        return {key: first_answer(values[0]) for key, values in accepted.items() if values and values[0] != ""}
    return list(map(first_answer, accepted)) if isinstance(accepted, list) else accepted


def count_forced(matcher: Matcher, tokens: list[int]) -> int | None:
    """None if the grammar refuses them, as a few reference answers break their own schema."""
    forced = 0
    for token in tokens:
        forced += matcher.forced_tokens()[:1] == [token]
        if not matcher.advance(token):
            return None
    return forced


def measure(case: Case, parts: CallGrammar, compiler: Compiler) -> tuple[int, int | None]:
    tools = [Tool(api_name(each["name"]), schema=json_schema(each["parameters"])) for each in case.functions or ()]
    ((name, accepted),) = (case.expected or [{}])[0].items()
    tokens = parts.controls.encode(parts.family.write([PastCall(api_name(name), first_answer(accepted))]))
    turn = TurnGrammar.of(parts, Conversation((), tuple(tools)), tools, Prompt((), None))
    return len(tokens), count_forced(compiler.compile(turn.describe()).matcher(), tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100, help="of the category `multiple`: one call, 2 to 4 tools")
    parser.add_argument("--bfcl", type=Path, help="bfcl-eval's wheel; fetched by default")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM3-3B")
    options = parser.parse_args()
    cases, tokenizer = Bfcl(options.bfcl).cases("multiple")[: options.cases], load_tokenizer(options.tokenizer)
    examples = "".join(row.write([PastCall("f", {"key": "text"})]) for row in FAMILIES.values())
    tokenizer.add_tokens(sorted({*MARKER.findall(examples)} - {*tokenizer.get_added_vocab()}), special_tokens=True)
    controls, compiler = Controls(tokenizer.backend_tokenizer), Compiler(Vocabulary.from_tokenizer(tokenizer))

    print(f"{'':16}{'calls':>6}{'tokens':>8}{'forced':>8}{'sampled':>8}")
    for name, row in FAMILIES.items():
        parts = CallGrammar(row, controls, compiler.vocabulary.stop_tokens)
        counts = [(total, n) for total, n in (measure(case, parts, compiler) for case in cases) if n is not None]
        tokens, forced = (sum(column) / len(counts) for column in zip(*counts, strict=True))
        print(f"{name:16}{len(counts):6}{tokens:8.1f}{forced:8.1f}{tokens - forced:8.1f}", flush=True)


if __name__ == "__main__":
    main()
