"""Tokenising a prompt so that only the template, never a user's text, can spell a control token.

`quote` puts a breaker after each character that could begin a control token, so that none matches there, whatever
the template then cuts or joins. Control tokens are matched before text is normalised, and our copy of the tokenizer
has a normaliser that takes the breakers out again. So all other text is split exactly as it would have been.

A template may also put brackets around a user's word, as in `<KEY>`. A word that would then be a control token is
followed by a second breaker, which the normaliser takes out wherever it stands.
"""

import json
import re
import secrets
from itertools import pairwise
from typing import Any

from tokenizers import Tokenizer

BREAKER = "~^~"  # Printable ASCII passes unchanged through a template's `tojson` or `repr`.
_WORD_BREAKER = str(
    secrets.randbits(64) + 2**64
)  # No user spells it, and digits have no case for a template to change.
_BRACKETED = re.compile(r"[<\[]/?([^>\]]+)[>\]]")
_FIRST_WORD = re.compile(r"/?([^>\]]{0,99})")


class Controls:
    def __init__(self, tokenizer: Tokenizer) -> None:
        config = json.loads(tokenizer.to_str())
        self.ids: dict[str, int] = {}
        self._boundaries: set[str] = set()
        for token in config["added_tokens"]:
            # Markers such as <tool_call> are often not flagged special. Added words and runs of spaces are just text.
            if token["special"] or re.match(r"[^\w\s▁].", token["content"]):
                self.ids[token["content"]] = token["id"]
                token["normalized"] = False
                if not token["lstrip"] and not token["single_word"]:  # Those two look at the text before them.
                    self._boundaries.add(token["content"])

        self._openers = sorted({text[0] for text in self.ids})
        steps = [{"type": "Replace", "pattern": {"String": c + BREAKER}, "content": c} for c in self._openers]
        self._bracketed = {match[1] for match in map(_BRACKETED.match, self.ids) if match}
        steps += [{"type": "Replace", "pattern": {"String": _WORD_BREAKER}, "content": ""}]
        steps += [config["normalizer"]] if config["normalizer"] else []
        config |= {"normalizer": {"type": "Sequence", "normalizers": steps}, "truncation": None, "padding": None}
        self._tokenizer = Tokenizer.from_str(json.dumps(config))
        longest_first = sorted(self.ids, key=len, reverse=True)
        self._any = re.compile("(" + ("|".join(map(re.escape, longest_first)) or "(?!)") + ")")

    def quote(self, value: Any) -> Any:
        """A string, or a JSON value with all its strings and keys, made unable to spell a control token."""
        if isinstance(value, str):
            if (word := _FIRST_WORD.match(value)) and word[1] in self._bracketed:
                value = word[0] + _WORD_BREAKER + value[word.end() :]
            for opener in self._openers:
                value = value.replace(opener, opener + BREAKER)
        elif isinstance(value, dict):
            return {self.quote(key): self.quote(item) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            return [self.quote(item) for item in value]
        return value

    def encode(self, text: str) -> list[int]:
        # Half a surrogate pair, left by a client that cut a string, becomes U+FFFD rather than ending the conversation.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return self._tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids  # This one frees the GIL.

    def independent_parts(self, text: str) -> list[str]:
        """The text, cut before its control tokens. The tokenizer cuts there too, so each part can be encoded alone."""
        cuts = (match.start() for match in self._any.finditer(text) if match[0] in self._boundaries)
        return [text[start:end] for start, end in pairwise((0, *cuts, len(text))) if start < end]

    def split(self, text: str) -> list[str]:
        """Our own text as its control tokens and the plain pieces between them."""
        return [piece for piece in self._any.split(text) if piece]
