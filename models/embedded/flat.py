"""transformers' model code, run once over the tokens of all requests, with our own attention and output layer."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.cache_utils import DynamicCache, DynamicLayer

from strictcall.models.embedded.attention import TOKENS, Attention, attend, new_memory, whole_blocks
from strictcall.models.embedded.avx512 import layers as avx512
from strictcall.models.embedded.avx512.decoder import fuse_layers
from strictcall.models.embedded.layers import Head, packed
from strictcall.models.embedded.network import Feed, Network, all_wanted
from strictcall.models.embedded.pages import Pages
from strictcall.models.embedded.plain import PlainNetwork

logger = logging.getLogger(__name__)

AttentionInterface.register("strictcall", attend)


class FlatNetwork:
    is_flat = can_resume = True

    def __init__(self, model: Any, cache: Any) -> None:
        """`cache` is the model's own, and shows what it remembers of a token."""
        self._model, self.device = model, model.device
        self._blank = torch.stack([torch.cat((layer.keys, layer.values)) for layer in cache.layers])[:, :, :, :0]
        self._has_avx512 = self.device.type == "cpu" and model.dtype == torch.bfloat16 and avx512.is_supported()
        head, width = model.get_output_embeddings(), self._blank.size(-1)
        self._head = (avx512.Head if self._has_avx512 and avx512.Head.suits(head) else Head)(head)
        self._attention = avx512.Attention if self._has_avx512 and avx512.Attention.suits(width) else Attention
        self.width = self._head.width
        model.set_output_embeddings(self._head)
        model.set_attn_implementation("strictcall")

    @torch.inference_mode()
    def forward(self, feeds: Sequence[Feed]) -> list[Tensor]:
        if self._has_avx512:
            avx512.use_torchs_threads()
        for feed in feeds:
            self._make_room(feed)
        tokens = [token for feed in feeds for token in feed.tokens]
        positions = [feed.position + index for feed in feeds for index in range(len(feed.tokens))]
        inputs = torch.tensor([tokens, positions]).to(self.device, non_blocking=True)
        wanted = self._head.wanted = all_wanted(feeds)
        attention = self._attention(feeds)
        output = self._model(input_ids=inputs[:1], position_ids=inputs[1:], use_cache=False, attention=attention)
        return list(output.logits[0, 0].split([self.width if ids is None else len(ids) for _, ids in wanted]))

    def pack(self) -> None:
        """Lays the weights out as the CPU's kernels read them."""
        model = self._model
        names = [name for name, layer in model.named_modules() if type(layer) is nn.Linear]
        for name in names:  # This hides their weights, to see whether the model's code does more than call them.
            model.set_submodule(name, nn.Sequential(model.get_submodule(name)))
        try:
            self.forward([Feed([1, 2])])
            pack = avx512.packer(model) if self._has_avx512 else packed
        except AttributeError:
            pack = None
        for name in names:
            (layer,) = model.get_submodule(name)
            model.set_submodule(name, pack(layer) if pack else layer)
        for parameter in model.parameters():  # While one is a view of the checkpoint's file, all of that stays mapped.
            if parameter is not self._head.weight or not self._has_avx512:
                parameter.data = parameter.data.clone()
        if self._attention is avx512.Attention:
            fuse_layers(model, self._blank)

    def new_prefix_cache(self, capacity: int) -> Pages:
        return Pages(capacity)

    def _make_room(self, feed: Feed) -> None:
        old, needed = self._blank if feed.state is None else feed.state, feed.position + len(feed.tokens)
        if needed > old.size(TOKENS):
            feed.state, kept = new_memory(old, needed), whole_blocks(feed.position)
            feed.state.narrow(TOKENS, 0, kept).copy_(old.narrow(TOKENS, 0, kept))


def best_network(model: Any) -> Network:
    """The flat network if it suits this model and gives the logits that the plain one gives."""
    plain = PlainNetwork(model)
    tokens = list(range(plain.width // 2, plain.width // 2 + 16))
    (whole,), (alone,) = plain.forward([feed := Feed(tokens)]), plain.forward([Feed(tokens[-1:])])
    if not _has_plain_attention(model, feed.state):
        return plain

    head, implementation = model.get_output_embeddings(), model.config._attn_implementation
    try:
        flat = FlatNetwork(model, feed.state)
        flat.forward([Feed(tokens[::-1]), begun := Feed(tokens[:13])])
        feeds = [Feed(tokens[:5], wanted=()), Feed(tokens[13:] + tokens, 13, begun.state, [(2, None)])]
        if (flat.forward(feeds)[0] - whole).abs().max() < (alone - whole).abs().max() / 8:
            return flat
    except Exception:
        logger.debug("The model cannot share a pass between requests", exc_info=True)
    model.set_output_embeddings(head)
    model.set_attn_implementation(implementation)
    return plain


def _has_plain_attention(model: Any, cache: Any) -> bool:
    """What a short trial would not show: windows, and rotations that depend on the longest request in a pass."""
    rotations = str([getattr(module, "rope_type", "") for module in model.modules()])
    return (
        model.is_backend_compatible()
        and type(cache) is DynamicCache
        and all(type(layer) is DynamicLayer for layer in cache.layers)
        and not any(kind in rotations for kind in ("dynamic", "longrope"))
    )
