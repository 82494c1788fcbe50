"""What `strictcall inspect` says of a model. It needs the tokenizer and the template, and no weights."""

import json
from collections.abc import Iterator
from typing import Any

from strictcall.models.conversation import Conversation, Message, Tool
from strictcall.models.families import HOW_TO_CHOOSE, Family, PastCall
from strictcall.models.prompt import Prompter
from strictcall.models.tokenizer import load_tokenizer, source_of

_PROPERTIES = {"city": {"type": "string"}, "days": {"type": "integer"}}
_TOOL = Tool("get_weather", "Get a forecast.", {"type": "object", "properties": _PROPERTIES, "required": ["city"]})
_QUESTION = Message("user", "What is the weather in Oslo for the next two days?")
_CALL = PastCall(_TOOL.name, {"city": "Oslo", "days": 2})


def inspect_model(name: str, family: str | None, trust_remote_code: bool = False) -> tuple[bool, str]:
    """Whether the format is known, and the report. Raises `LoadError`."""
    source = source_of(name, family)
    tokenizer = load_tokenizer(source, trust_remote_code)
    prompter = Prompter(tokenizer, source, family)
    row, thinking = prompter.family, prompter.thinking
    prompt = prompter.write(Conversation((_QUESTION,), (_TOOL,) if row else ()), limit=1 << 20)

    reasoning = f"between {thinking.open.strip()} and {thinking.close}" if thinking else "none"
    lines = [f"Family:    {row.name if row else 'unknown'}", f"Evidence:  {prompter.evidence}"]
    lines += [f"Reasoning: {reasoning}"]
    lines += ["", "Markers:", *_markers(row, prompter, tokenizer)] if row else ["", f"To use tools: {HOW_TO_CHOOSE}"]
    lines += ["", f"Example prompt ({len(prompt.tokens)} tokens):", tokenizer.decode(prompt.tokens)]
    if row:
        lines += ["", "Example call:", row.write([_CALL]).strip("\n")]
    return row is not None, "\n".join(lines)


def _markers(row: Family, prompter: Prompter, tokenizer: Any) -> Iterator[str]:
    controls, thinking = prompter.controls, prompter.thinking
    texts = (row.write([_CALL]), *row.open, *row.close, thinking.write("") if thinking else "")
    tokens = [piece for text in texts for piece in controls.split(text) if piece in controls.ids]
    spelled = [marker for marker in row.markers if not any(marker in token for token in controls.ids)]
    spelled += [
        text for text in ((thinking.open, thinking.close) if thinking else ()) if not any(t in text for t in tokens)
    ]
    for marker in dict.fromkeys((*tokens, *spelled, *row.stop)):
        if marker in controls.ids:
            token = controls.ids[marker]
            kind = f"{'control' if tokenizer.added_tokens_decoder[token].special else 'added'} token {token}"
        else:
            kind = "not a token" if marker in row.stop else f"text, {len(controls.encode(marker))} tokens"
        yield f"  {json.dumps(marker, ensure_ascii=False):<32} {kind}{' (a stop)' * (marker in row.stop)}"
