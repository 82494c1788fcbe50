"""The kernels, as twins of the layers in `layers.py` and of `Attention`."""

from collections.abc import Callable, Sequence

import numba
import numpy as np
import torch
from numba.core.registry import cpu_target
from torch import Tensor, nn

from strictcall.models.embedded import attention, layers
from strictcall.models.embedded.avx512 import kernels
from strictcall.models.embedded.avx512.instructions import LINE, PANEL
from strictcall.models.embedded.network import Feed


def is_supported() -> bool:
    """With AMX, torch's own kernels are faster."""
    features = cpu_target.target_context.codegen().magic_tuple()[2]
    return "+avx512bf16" in features and "+amx-bf16" not in features


class Arena:
    """Room for weights in one array. NumPy asks Linux for huge pages for a large one, and they are read much faster."""

    def __init__(self, size: int) -> None:
        self._free = np.empty(size + LINE, np.uint8)
        self._free = self._free[-self._free.ctypes.data % LINE :]

    def copy(self, weight: Tensor) -> np.ndarray:
        taken, self._free = np.split(self._free, [weight.nbytes])
        array = taken.view(np.uint16).reshape(weight.shape)
        _tensor(array).copy_(weight.detach())
        return array


def packer(model: nn.Module) -> Callable[[nn.Linear], nn.Module]:
    linears = (layer for layer in model.modules() if isinstance(layer, nn.Linear))
    suited = {
        id(each): each.weight.nbytes for each in linears if not (each.out_features % PANEL or each.in_features % 2)
    }
    arena = Arena(sum(suited.values()))
    return lambda layer: Linear(layer, arena) if id(layer) in suited else layers.packed(layer)


class Linear(nn.Module):
    def __init__(self, layer: nn.Linear, arena: Arena) -> None:
        super().__init__()
        self._panels = arena.copy(layer.weight.unflatten(0, (-1, PANEL)).unflatten(2, (-1, 2)).transpose(1, 2))
        self._bias = (torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach().float()).numpy()

    def forward(self, hidden: Tensor) -> Tensor:
        out = np.empty((*hidden.shape[:-1], len(self._bias)), np.uint16)
        rows = _array(hidden).reshape(-1, 2 * self._panels.shape[1])
        kernels.linear(out.reshape(len(rows), len(self._bias)), rows, self._panels, self._bias)
        return _tensor(out)


class Head(layers.Head):
    @staticmethod
    def suits(layer: nn.Linear) -> bool:
        return layer.bias is None and 2 * layer.in_features % LINE == 0

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer)
        self._weight, self._all = Arena(layer.weight.nbytes).copy(layer.weight), np.arange(self.width)
        layer.weight.data = _tensor(self._weight)

    def score(self, rows: Tensor, ids: Tensor | None) -> Tensor:
        out = np.empty((len(rows), self.width if ids is None else len(ids)), np.uint16)
        kernels.logits(out, _array(rows), self._weight, self._all if ids is None else ids.numpy())
        return _tensor(out)


class Attention(attention.Attention):
    """Within each block of a memory, the tokens are in the order that the kernel reads."""

    @staticmethod
    def suits(width: int) -> bool:
        return width % PANEL == 0

    def prepare(self, feeds: Sequence[Feed]) -> None:
        numba.set_num_threads(min(torch.get_num_threads(), numba.get_num_threads()))  # Each thread has its own.
        self._memories = [_array(feed.state) for feed in feeds]
        self._places, first = [], 0
        for feed in feeds:
            self._places.append((first, len(feed.tokens), feed.position))
            first += len(feed.tokens)

    def attend(self, layer: int, queries: Tensor, news: Tensor, scale: float) -> Tensor:
        asked, new = _array(queries)[0], _array(news)
        out = np.empty_like(asked)
        for memory, span in zip(self._memories, self._places, strict=True):
            kernels.attend(out, asked, new, memory[layer], span, scale)
        return _tensor(out[None])


def _array(tensor: Tensor) -> np.ndarray:
    assert tensor.dtype == torch.bfloat16
    return np.ascontiguousarray(tensor.view(torch.uint16).numpy())


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).view(torch.bfloat16)
