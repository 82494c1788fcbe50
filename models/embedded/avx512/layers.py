"""The kernels, as twins of the layers in `layers.py` and of `Attention`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numba
import numpy as np
import torch
from numba.core.registry import cpu_target
from torch import Tensor, nn

from strictcall.models.embedded import layers
from strictcall.models.embedded.attention import large_empty
from strictcall.models.embedded.avx512 import products
from strictcall.models.embedded.avx512.attention import attend
from strictcall.models.embedded.avx512.instructions import LINE, PANEL
from strictcall.models.embedded.network import Feed, all_wanted, spans


def is_supported() -> bool:
    """With AMX, torch's own kernels are faster."""
    features = cpu_target.target_context.codegen().magic_tuple()[2]
    return "+avx512bf16" in features and "+amx-bf16" not in features


def use_torchs_threads() -> None:
    """Numba keeps this setting for each calling thread."""
    numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]


def packer(model: nn.Module) -> Callable[[nn.Linear], nn.Module]:
    """All weights share one array, so that small ones lie in huge pages too."""
    linears = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    sizes = {
        id(each): each.weight.numel() for each in linears if not (each.out_features % PANEL or each.in_features % 2)
    }
    arena = large_empty(torch.empty(0, dtype=torch.bfloat16), sum(sizes.values()))
    rooms = dict(zip(sizes, arena.split(list(sizes.values())), strict=True))
    return lambda layer: Linear(layer, rooms[id(layer)]) if id(layer) in rooms else layers.packed(layer)


class Matrix(NamedTuple):
    panels: np.ndarray
    bias: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), len(self.bias)), np.uint16)
        products.linear(out, rows, self.panels, self.bias)
        return out


class Linear(nn.Module):
    def __init__(self, layer: nn.Linear, room: Tensor) -> None:
        super().__init__()
        panels = layer.weight.detach().unflatten(0, (-1, PANEL)).unflatten(2, (-1, 2)).transpose(1, 2)
        bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach().float()
        self.matrix = Matrix(as_array(room.view(panels.shape).copy_(panels)), bias.numpy())

    def forward(self, hidden: Tensor) -> Tensor:
        out = self.matrix(as_array(hidden).reshape(-1, hidden.size(-1)))
        return as_tensor(out.reshape(*hidden.shape[:-1], out.shape[1]))


class Head(layers.Head):
    @staticmethod
    def suits(layer: nn.Linear) -> bool:
        return layer.bias is None and 2 * layer.in_features % LINE == 0

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer)
        layer.weight.data = large_empty(layer.weight, *layer.weight.shape).copy_(layer.weight.detach())
        self._weight, self._all = as_array(layer.weight.detach()), np.arange(self.width)

    def score(self, rows: Tensor, ids: Tensor | None) -> Tensor:
        out = np.empty((len(rows), self.width if ids is None else len(ids)), np.uint16)
        products.logits(out, as_array(rows), self._weight, self._all if ids is None else ids.numpy())
        return as_tensor(out)


class Attention:
    """Within each block of a memory, the tokens are in the order that the kernel reads."""

    @staticmethod
    def suits(width: int) -> bool:
        return width % PANEL == 0

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._shares = [
            (own, as_array(feed.state), feed.position) for feed, own in zip(feeds, spans(feeds), strict=True)
        ]
        self.wanted_tokens = [index for index, _ in all_wanted(feeds)]
        self.layers_left = len(feeds[0].state)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        queries, keys, values = (as_array(each[0].transpose(0, 1)) for each in (query, key, value))
        return as_tensor(self.attend(queries, keys, values, scale)[None])

    def attend(self, queries: np.ndarray, keys: np.ndarray, values: np.ndarray, scale: float) -> np.ndarray:
        """Each is [token, head, width]."""
        out, layer = np.empty_like(queries), -self.layers_left
        self.layers_left -= 1
        for own, memory, position in self._shares:
            attend(out[own], queries[own], keys[own], values[own], memory[layer], position, scale)
        return out


def as_array(tensor: Tensor) -> np.ndarray:
    assert tensor.dtype == torch.bfloat16
    return np.ascontiguousarray(tensor.view(torch.uint16).numpy())


def as_tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).view(torch.bfloat16)
