"""The commonest kind of decoder layer, on our kernels alone. transformers' own takes some seventy calls of torch.

It rounds where that one does. Both run at start-up, and ours takes the other's place only if they agree.
"""

import logging
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from strictcall.models.embedded.attention import new_memory
from strictcall.models.embedded.avx512 import steps
from strictcall.models.embedded.avx512.layers import Attention, Matrix, as_array, as_tensor
from strictcall.models.embedded.network import Feed

logger = logging.getLogger(__name__)

# A trial cannot show all that a layer does, such as clipping large numbers. So only these, which were read, are tried.
FAMILIES = ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3", "Granite", "GraniteMoeHybrid")
TRIAL_TOKENS = 8
TOLERANCE = 0.01  # Of what a layer adds to its input. One rounding is up to 0.004.


class Norm:
    def __init__(self, norm: Any) -> None:
        self._weight, self._epsilon = as_array(norm.weight.detach()), norm.variance_epsilon

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        out, width = np.empty_like(rows), len(self._weight)
        steps.normalise(out.reshape(-1, width), rows.reshape(-1, width), self._weight, self._epsilon)
        return out


class SelfAttention:
    def __init__(self, own: Any) -> None:
        self._query, self._key, self._value = own.q_proj.matrix, own.k_proj.matrix, own.v_proj.matrix
        self._norms = (Norm(own.q_norm), Norm(own.k_norm)) if hasattr(own, "q_norm") else None
        self._width, self._scale = own.head_dim, own.scaling
        self._rotates = getattr(own, "use_rope", True)

    def __call__(self, rows: np.ndarray, attention: Attention, angles: tuple[Tensor, Tensor] | None) -> np.ndarray:
        shape = len(rows), -1, self._width
        queries, keys = self._query(rows).reshape(shape), self._key(rows).reshape(shape)
        if self._norms:
            queries, keys = self._norms[0](queries), self._norms[1](keys)
        if self._rotates and angles:
            cos, sin = as_array(angles[0])[0], as_array(angles[1])[0]
            steps.rotate(queries, cos, sin)
            steps.rotate(keys, cos, sin)
        return attention.attend(queries, keys, self._value(rows).reshape(shape), self._scale).reshape(len(rows), -1)


class FeedForward:
    def __init__(self, layer: Any) -> None:
        if own := getattr(layer, "shared_mlp", None):
            self._gate, self._up = map(Matrix, *(np.split(each, 2) for each in own.input_linear.matrix))
            self._down, activation = own.output_linear.matrix, own.activation
        else:
            own = layer.mlp
            self._gate, self._up, self._down = own.gate_proj.matrix, own.up_proj.matrix, own.down_proj.matrix
            activation = own.act_fn
        self._activation = as_array(activation(as_tensor(np.arange(1 << 16, dtype=np.uint16))))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        gates, inner = self._gate(rows), self._up(rows)
        steps.gate(inner, gates, self._activation)
        return self._down(inner)


class DecoderLayer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self._first_norm, self._self_attention = Norm(layer.input_layernorm), SelfAttention(layer.self_attn)
        self._second_norm, self._feed_forward = Norm(layer.post_attention_layernorm), FeedForward(layer)
        self._output, self._factor = layer.self_attn.o_proj.matrix, float(getattr(layer, "residual_multiplier", 1))

    def forward(self, hidden: Tensor, *, attention: Attention, position_embeddings: Any, **_: Any) -> Tensor:
        rows = as_array(hidden)[0]
        heads = self._self_attention(self._first_norm(rows), attention, position_embeddings)
        if attention.layers_left:
            return as_tensor(self._finish(rows, heads)[None])
        out, wanted = rows.copy(), attention.wanted_tokens  # Nothing reads the last layer's other results.
        out[wanted] = self._finish(rows[wanted], heads[wanted])
        return as_tensor(out[None])

    def _finish(self, rows: np.ndarray, heads: np.ndarray) -> np.ndarray:
        attended = self._output(heads)
        steps.add(attended, self._factor, rows)
        out = self._feed_forward(self._second_norm(attended))
        steps.add(out, self._factor, attended)
        return out


@torch.inference_mode()
def fuse_layers(model: Any, blank: Tensor) -> None:
    """`model` is packed, and `blank` is a memory of no tokens."""
    kinds = [f"{family}DecoderLayer" for family in FAMILIES]
    for name, layer in [(name, layer) for name, layer in model.named_modules() if type(layer).__name__ in kinds]:
        try:
            if _agree(layer, fused := DecoderLayer(layer), model.get_decoder(), blank):
                model.set_submodule(name, fused)
        except Exception:
            logger.debug("%s is not of the usual kind", name, exc_info=True)


def _agree(plain: nn.Module, fused: nn.Module, decoder: Any, blank: Tensor) -> bool:
    tokens, shape = range(TRIAL_TOKENS), (1, TRIAL_TOKENS, decoder.config.hidden_size)
    hidden = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=blank.dtype)
    angles = decoder.rotary_emb and decoder.rotary_emb(hidden, 1000 * torch.tensor([tokens]))
    feeds = [Feed(tokens, 0, new_memory(blank, len(tokens)), [(index, None) for index in tokens])]
    expected, result = (
        layer(hidden, attention=Attention(feeds), position_embeddings=angles).float() for layer in (plain, fused)
    )
    return bool((result - expected).abs().mean() < TOLERANCE * (expected - hidden).abs().mean())
