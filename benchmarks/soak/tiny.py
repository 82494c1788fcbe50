"""A tiny model with random weights, which tries everything that a mask allows. It is made on the spot, offline.

python -m strictcall.benchmarks.soak.tiny FOLDER && strictcall serve FOLDER
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from strictcall.benchmarks.grammar.built_in import CASES

TOKENS = 2048
CONTEXT_LENGTH = 16384
END, OPEN_CALL, CLOSE_CALL = "<|im_end|>", "<tool_call>", "</tool_call>"
# Added to the logit of a token that holds the text. It is in the weights, since not every API takes a bias.
BIASES = {",": 3.0, "]": 4.0, "}": 4.0, '"': 4.5, END: 7.5, OPEN_CALL: 8.0}
TEMPLATE = """
{%- if tools %}<|im_start|>system
{% for tool in tools %}{{ tool.function | tojson }}
{% endfor %}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}{{ "\\n" if message.content or not loop.first }}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def random_model(kind: str, **changes: Any) -> Any:
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(kind, **{"initializer_range": 0.3} | sizes | changes)
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def save_tiny_model(folder: Path, schemas: Iterable[Any] = ()) -> Path:
    """Its tokenizer learns the words of `schemas`, which keeps their prompts short."""
    tokenizer = _trained_tokenizer([*(case.schema_ for case in CASES), *schemas])
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    sizes = {"vocab_size": len(tokenizer), "num_hidden_layers": 1, "max_position_embeddings": CONTEXT_LENGTH}
    model = random_model("llama", **heads, **sizes, eos_token_id=tokenizer.eos_token_id)
    texts = [tokenizer.decode([token]) for token in range(len(tokenizer))]
    _add_biases(model, [max((bias for part, bias in BIASES.items() if part in text), default=0) for text in texts])
    transformers.logging.disable_progress_bar()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    return folder


def _trained_tokenizer(schemas: list[Any]) -> Any:
    """Byte-level, so that it can also spell broken characters. Python's own help texts teach it English."""
    trainee = ByteLevelBPETokenizer()
    texts = [*(text[:1000] for text in topics.values()), *map(json.dumps, schemas)]
    trainee.train_from_iterator(texts, TOKENS - 2, show_progress=False, special_tokens=["<|im_start|>", END])
    trainee.add_tokens([OPEN_CALL, CLOSE_CALL])
    return transformers.TokenizersBackend(tokenizer_object=trainee._tokenizer, eos_token=END, chat_template=TEMPLATE)


@torch.no_grad()
def _add_biases(model: Any, biases: list[float]) -> None:
    """The output layer has no bias, so one channel is made a constant that dwarfs the others until the last norm."""
    constant, width = 1000, model.config.hidden_size
    model.model.embed_tokens.weight[:, 0] = constant
    model.model.norm.weight[:] = constant / width**0.5 / 12
    model.model.norm.weight[0] = 1 / width**0.5
    model.lm_head.weight[:, 0] = torch.tensor(biases)


if __name__ == "__main__":
    save_tiny_model(Path(sys.argv[1]))
