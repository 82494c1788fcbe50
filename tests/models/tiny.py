"""Embedded engines on tiny random models of each kind of state."""

from contextlib import closing, contextmanager
from functools import cache

from tokenizing import SMOLLM2, load_tokenizer

from strictcall.benchmarks.soak.tiny import random_model
from strictcall.grammars import Compiler, Vocabulary
from strictcall.models.embedded.costs import PassCost
from strictcall.models.embedded.engine import EmbeddedEngine
from strictcall.models.embedded.flat import best_network
from strictcall.models.settings import ModelSettings

POISON = 7777
MAMBA = {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8}
LONGROPE = {"rope_type": "longrope", "short_factor": [1] * 4, "long_factor": [4] * 4, "factor": 2}
FLAT = {
    "llama": {},
    "qwen2": {},  # It has biases.
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "granite": {"logits_scaling": 0.5, "attention_multiplier": 0.2, "tie_word_embeddings": True},
    "gpt2": {},  # Its positions are learned.
}
PLAIN = {
    "mistral": {"sliding_window": 6},
    "gemma2": {"layer_types": ["full_attention"] * 2, "attn_logit_softcapping": 50.0, "head_dim": 8},
    "phi3": {"rope_parameters": LONGROPE, "pad_token_id": 0},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"], "num_local_experts": 0, **MAMBA},
    "bamba": {"attn_layer_indices": [1], **MAMBA},  # It must be told the positions.
    "mamba": {},  # It cannot take several tokens after a state.
}
KINDS = FLAT | PLAIN


def tiny_model(kind, **changes):
    return random_model(kind, **{"vocab_size": 49152, "num_hidden_layers": 2} | KINDS[kind] | changes)


@cache
def compiler():
    return Compiler(Vocabulary.from_tokenizer(load_tokenizer(SMOLLM2)))


@contextmanager
def tiny_engine(kind="llama", **settings):
    """Also the tokens of each feed of each pass. A pass that holds `POISON` fails."""
    network, passes = best_network(tiny_model(kind)), []
    forward = network.forward

    def watched(feeds):
        if any(POISON in feed.tokens for feed in feeds):
            raise MemoryError
        passes.append([list(feed.tokens) for feed in feeds])
        return forward(feeds)

    network.forward, options = watched, ModelSettings(**{"prompt_chunk": 8} | settings)
    with closing(EmbeddedEngine(network, PassCost(1000, 1), compiler(), 4096, options)) as engine:
        yield engine, passes
