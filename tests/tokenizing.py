"""The models that tests use, with their tokenizers and weights, each loaded once."""

import copy
from functools import cache

GRANITE = "ibm-granite/granite-4.0-350m"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"  # Its tokenizer only.


@cache
def _load(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def load_tokenizer(name, template=None):
    if template is None:
        return _load(name)
    tokenizer = copy.copy(_load(name))
    tokenizer.chat_template = template
    return tokenizer


@cache
def load_weights(name):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(name, dtype="float32")
