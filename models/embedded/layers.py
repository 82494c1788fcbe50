"""Layers that take the place of a model's own, and compute the same with less work."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class Head(nn.Module):
    """The output layer, for the wanted logits alone. They come out end to end, for the model to scale or cap."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias, self.width = layer.weight, layer.bias, layer.out_features
        self.wanted: Sequence[tuple[int, Tensor | None]] = ()

    def forward(self, hidden: Tensor) -> Tensor:
        rows = hidden[0]
        whole = [rows[index] for index, ids in self.wanted if ids is None]
        wide = iter(self.score(torch.stack(whole), None) if whole else ())
        logits = [next(wide) if ids is None else self.score(rows[index, None], ids)[0] for index, ids in self.wanted]
        return torch.cat([rows.new_empty(0), *logits])[None, None]

    def score(self, rows: Tensor, ids: Tensor | None) -> Tensor:
        chosen = slice(None) if ids is None else ids
        return linear(rows, self.weight[chosen], None if self.bias is None else self.bias[chosen])


class PackedLinear(nn.Module):
    """Weights laid out once in the order that oneDNN reads them. Otherwise it does that anew in each pass."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach())
        self._bias = None if layer.bias is None else layer.bias.detach()

    def forward(self, hidden: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(hidden, self._packed, self._bias, "none", [], "")


def packed(layer: nn.Linear) -> nn.Module:
    """Not every build of torch has oneDNN, and it takes half precision only on a CPU that has instructions for it."""
    is_bfloat16 = layer.weight.dtype == torch.bfloat16 and has_bfloat16()
    is_usable = torch.backends.mkldnn.is_available() and (layer.weight.dtype == torch.float32 or is_bfloat16)
    return PackedLinear(layer) if is_usable else layer


def has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()
